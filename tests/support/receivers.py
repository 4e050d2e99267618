"""Servers on loopback that receive alerts. Each can be stopped, and started again on the same port."""

import email
import email.policy
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.servers import free_port, wait_until


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    received_at: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def ntfy_message(self):
        """ntfy takes an image as the body, with the text in a header; or else JSON."""
        if "X-Message" not in self.headers:
            return self.json["message"]
        return str(email.policy.default.header_factory("subject", self.headers["X-Message"]))


class HttpReceiver:
    """A webhook or an ntfy server. `requests` has those that it accepted, and `refused` the others.

    `status` is its answer, or a function of the request that returns one. `tls` is an `ssl.SSLContext`.
    """

    def __init__(self, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hook"
        self.ntfy_url = f"{'ntfys' if tls else 'ntfy'}://127.0.0.1:{self.port}/topic"
        self.requests = []
        self.refused = []
        self.status = 200
        self.reply = {}
        self.reply_headers = {}
        self._tls = tls
        self._server = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.receiver = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def wait_for(self, count, timeout=60):
        wait_until(
            lambda: len(self.requests) >= count,
            lambda: f"{count} requests, not {len(self.requests)}",
            timeout,
        )
        return list(self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, dict(self.headers), body, time.time())
        status = receiver.status(request) if callable(receiver.status) else receiver.status
        (receiver.requests if status < 300 else receiver.refused).append(request)
        # As some servers do, it quotes the request, secrets and all.
        reply = json.dumps(
            {"error": f"{self.path} {self.headers.get('Authorization')}"} | receiver.reply
        ).encode()
        self.send_response(status)
        for name, value in {**receiver.reply_headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class SmtpReceiver:
    """`messages` has those that it accepted. `reply` is its answer to a message. `tls` turns on STARTTLS."""

    def __init__(self, tls=None):
        self.port = free_port()
        scheme = "mailtos" if tls else "mailto"
        self.url = f"{scheme}://127.0.0.1:{self.port}?from=sightd@example.com&to=owner@example.com"
        self.messages = []
        self.reply = "250 OK"
        self._tls = tls
        self._controller = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=30, tls_context=self._tls
        )
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def wait_for(self, count, timeout=60):
        wait_until(
            lambda: len(self.messages) >= count, lambda: f"{count} e-mails, not {len(self.messages)}", timeout
        )
        return list(self.messages)

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("typo@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.reply.startswith("250"):
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.reply
