"""The page's HTTP side, without a browser."""

import json
import re
import urllib.request
from functools import partialmethod
from typing import NamedTuple
from urllib.error import HTTPError


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def json(self):
        assert self.status in (200, 201, 202), self.body
        return json.loads(self.body)

    def error(self, status):
        assert self.status == status, self.body
        return json.loads(self.body)["error"]


def link_of(daemon):
    """The link that a daemon printed last."""
    return daemon.wait_until(lambda: re.findall(r"Live page: (http\S+)", daemon.output), "the link")[-1]


def fetch(url, body=None, tls=None, method=None, **headers):
    """By default a POST if there is a body, which is sent as JSON unless it is bytes."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(
        url, data, {key.replace("_", "-"): value for key, value in headers.items()}, method=method
    )
    try:
        reply = urllib.request.urlopen(request, timeout=60, context=tls)
    except HTTPError as error:
        reply = error
    with reply:
        return Reply(reply.status, reply.headers, reply.read())


class Api:
    """The API behind a page's link, with its token, or another, as a bearer token."""

    def __init__(self, link, token=None):
        self.root, own_token, _ = link.rsplit("/", 2)
        self.token = own_token if token is None else token
        self.url = f"{self.root}/api/v1/"

    def request(self, method, path, body=None, **headers):
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        return fetch(self.url + path, body, method=method, **headers)

    def get(self, path):
        return self.request("GET", path).json()

    put = partialmethod(request, "PUT")
    post = partialmethod(request, "POST")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")


def read_live_image(message):
    """The description and the JPEG."""
    description, _, jpeg = message.partition(b"\n")
    return json.loads(description), jpeg
