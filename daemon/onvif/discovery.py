"""WS-Discovery, as ONVIF uses it: a multicast probe, and its answers."""

import asyncio
import ipaddress
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import psutil
from pydantic import BaseModel

from sightd.models.errors import SightdError

GROUP = ("239.255.255.250", 3702)
PROBES = 3
"""Datagrams get lost, on Wi-Fi above all."""
WAIT_S = 3.0
MAX_DEVICES = 1024
MAX_TEXT_LENGTH = 100

# Older devices answer only to the first type, and newer ones may answer only to the second.
_TYPES = "dn:NetworkVideoTransmitter", "tds:Device"
_PROBE = """<?xml version="1.0" encoding="utf-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
 xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing"
 xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"
 xmlns:dn="http://www.onvif.org/ver10/network/wsdl" xmlns:tds="http://www.onvif.org/ver10/device/wsdl">
<s:Header><a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/Probe</a:Action>
<a:MessageID>{message_id}</a:MessageID><a:To>urn:schemas-xmlsoap-org:ws:2005:04:discovery</a:To></s:Header>
<s:Body><d:Probe><d:Types>{type}</d:Types></d:Probe></s:Body></s:Envelope>"""


class Device(BaseModel):
    address: str
    """Of its ONVIF service."""
    host: str
    name: str | None
    hardware: str | None


class _Listener(asyncio.DatagramProtocol):
    def __init__(self, devices: dict[str, Device]) -> None:
        self._devices = devices

    def datagram_received(self, data: bytes, sender: tuple[str, int]) -> None:
        if len(self._devices) < MAX_DEVICES:
            self._devices.update({device.address: device for device in parse_answer(data, sender[0])})


async def discover() -> list[Device]:
    """On each IPv4 network of this machine. Routers don't pass the probe on."""
    devices: dict[str, Device] = {}
    with ExitStack() as stack:
        transports = []
        for address in _own_addresses():
            with suppress(OSError):  # an interface that has just gone
                transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                    lambda: _Listener(devices), local_addr=(address, 0)
                )
                stack.callback(transport.close)
                option = socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address)
                transport.get_extra_info("socket").setsockopt(*option)
                transports.append(transport)
        if not transports:
            raise SightdError("this machine is on no IPv4 network, so there is nowhere to look for cameras")
        probes = [_PROBE.format(message_id=uuid.uuid4().urn, type=each).encode() for each in _TYPES]
        for _ in range(PROBES):
            for transport in transports:
                for probe in probes:
                    transport.sendto(probe, GROUP)
            await asyncio.sleep(WAIT_S / PROBES)
    return sorted(devices.values(), key=lambda device: (ipaddress.ip_address(device.host), device.address))


def parse_answer(data: bytes, sender: str) -> Iterator[Device]:
    """A device is where it answered from, whatever host it claims: the login will be sent there."""
    try:
        matches = ElementTree.fromstring(data.rstrip(b"\0")).iterfind(".//{*}ProbeMatch")
    except (ElementTree.ParseError, ValueError, LookupError):
        return
    for match in matches:
        scopes = match.findtext("{*}Scopes", "").split()
        address = _service_address(match.findtext("{*}XAddrs", "").split(), sender)
        # Windows and printers answer any probe.
        if address and any(scope.startswith("onvif://") for scope in scopes):
            yield Device(
                address=address, host=sender, name=_scope(scopes, "name"), hardware=_scope(scopes, "hardware")
            )


def _service_address(urls: list[str], sender: str) -> str | None:
    for url in sorted(urls, key=lambda each: f"//{sender}" not in each):
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and url.isprintable():
                return f"{parts.scheme}://{sender}{f':{parts.port}' if parts.port else ''}{parts.path}"
    return None


def _scope(scopes: list[str], kind: str) -> str | None:
    prefix = f"onvif://www.onvif.org/{kind}/"
    text = next((unquote(scope.removeprefix(prefix)) for scope in scopes if scope.startswith(prefix)), "")
    return "".join(filter(str.isprintable, text))[:MAX_TEXT_LENGTH] or None


def _own_addresses() -> Iterator[str]:
    states = psutil.net_if_stats()
    for name, addresses in psutil.net_if_addrs().items():
        if name in states and states[name].isup and "multicast" in states[name].flags:
            yield from (each.address for each in addresses if each.family == socket.AF_INET)
