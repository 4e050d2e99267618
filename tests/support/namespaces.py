"""Hosts of the tests' own, in network namespaces."""

import os
import subprocess

import pytest

from tests.support.servers import need


def ip(command):
    subprocess.run([need("ip"), *command.split()], check=True)


def make_two_hosts(cleanup):
    """Two network namespaces, with 192.0.2.1 and 192.0.2.2 on a link called `wire`. Returns their names."""
    names = [f"sightd-test-{os.getpid()}-{side}" for side in "ab"]
    for name in names:
        if subprocess.run([need("ip"), "netns", "add", name], capture_output=True).returncode:
            pytest.skip("making network namespaces needs root")
        cleanup.callback(ip, f"netns delete {name}")
    ip(f"-n {names[0]} link add name wire type veth peer name wire netns {names[1]}")
    for number, name in enumerate(names, 1):
        ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
        ip(f"-n {name} link set dev wire up")
        ip(f"-n {name} link set dev lo up")
    return names
