import os
from contextlib import closing

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from sightd.daemon.transport.context import SecureContext, connect, is_local
from sightd.daemon.transport.keys import ROLES, ClientKey, DaemonKey, make_keys
from sightd.models.errors import SightdError
from tests.support.commands import invoke


def test_more_clients_can_be_admitted_and_no_key_is_overwritten(tmp_path):
    daemon, barn = make_keys(tmp_path / "keys", ["barn"], "worker")
    first = DaemonKey.read(daemon)
    _, shed = make_keys(tmp_path / "keys", ["shed"], "worker")
    with pytest.raises(SightdError, match=r"barn\.key exists already"):
        make_keys(tmp_path / "keys", ["barn"], "worker")
    allowed = {path.stem: ClientKey.read(path).public for path in (barn, shed)}
    assert DaemonKey.read(daemon) == first.model_copy(update={"workers": allowed})
    assert {path.stat().st_mode & 0o777 for path in (daemon, barn, shed)} == {0o600}


@pytest.mark.parametrize("name", ["daemon", "../up", ""])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(SightdError, match="cannot name a client"):
        make_keys(tmp_path, [name], "worker")


def test_no_key_is_made_without_a_role(tmp_path):
    result = invoke("keys", "barn", "--dir", tmp_path)
    assert result.exit_code == 2
    assert "--role" in result.output
    assert not list(tmp_path.iterdir())


def test_the_wrong_kind_of_file_is_named(tmp_path):
    daemon, _ = make_keys(tmp_path, ["barn"], "worker")
    with pytest.raises(SightdError, match="not a client's key file"):
        ClientKey.read(daemon)


def test_nothing_listens_to_the_network_without_a_key():
    assert all(map(is_local, ["tcp://127.0.0.1:1", "tcp://[::1]:1", "ipc://a"]))
    assert not any(
        map(is_local, ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://eth0:1", "tcp://127.0.0.1.example:1"])
    )
    with closing(SecureContext()) as context, pytest.raises(SightdError, match="open to the network"):
        context.bind(context.context.socket(zmq.PUB), "tcp://0.0.0.0:0", "events")


@pytest.mark.parametrize(
    ("key_role", "admitted"),
    [("subscriber", {"subscriber"}), ("worker", {"worker"})],
)
def test_a_key_opens_only_the_sockets_of_its_role(tmp_path, key_role, admitted):
    daemon, client = make_keys(tmp_path, ["barn"], key_role)
    with closing(SecureContext(DaemonKey.read(daemon))) as context:
        assert {role for role in ROLES if can_connect(context, role, client)} == admitted


def can_connect(context, role, key_file):
    with context.context.socket(zmq.ROUTER) as server, context.context.socket(zmq.DEALER) as client:
        context.require_key(server, role=role)
        address = context.bind(server, "tcp://127.0.0.1:0", "a test")
        with client.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        ) as monitor:
            connect(client, address, key_file)
            assert monitor.poll(30_000)
            event = recv_monitor_message(monitor)["event"]
            client.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


def test_a_key_file_from_before_roles_gives_its_clients_both(tmp_path):
    public, secret = (key.decode() for key in zmq.curve_keypair())
    path = tmp_path / "daemon.key"
    path.write_text(f'public = "{public}"\nsecret = "{secret}"\n\n[allow]\n"barn" = "{public}"\n')
    before = DaemonKey.read(path)
    make_keys(tmp_path, ["phone"], "subscriber")
    after = DaemonKey.read(path)
    assert after.roles_of(public) == set(ROLES)
    assert after.extends(before)
    assert not after.model_copy(update={"allow": {}, "workers": {"barn": public}}).extends(after)


@pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner needs root")
def test_root_adds_a_key_without_taking_the_file_from_the_service(tmp_path):
    daemon, _ = make_keys(tmp_path, ["barn"], "worker")
    os.chown(daemon, 4321, 4321)
    daemon.chmod(0o640)
    make_keys(tmp_path, ["shed"], "worker")
    assert (daemon.stat().st_uid, daemon.stat().st_gid, daemon.stat().st_mode & 0o777) == (4321, 4321, 0o640)
