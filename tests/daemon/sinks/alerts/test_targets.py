"""Sending one notification to real servers."""

import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from email.utils import formatdate

import pytest
import trustme

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.sinks.alerts.targets import AppriseTarget, Notification, SendError, WebhookTarget
from tests.support.receivers import HttpReceiver, SmtpReceiver
from tests.support.servers import ROOT

JPEG = b"\xff\xd8 an image"
TEXT = "Zoë was seen in zone <b>Tür</b> & co."
NOTIFICATION = Notification(alert_event("porch", "door", time.time(), TEXT, None), TEXT, JPEG)


@pytest.fixture(params=["webhook", "ntfy"])
def target_for(request):
    """With a secret in the login, the path and the query."""

    def target_for(receiver):
        is_webhook = request.param == "webhook"
        url = (receiver.url if is_webhook else receiver.ntfy_url).replace("://", "://user:SECRET@")
        return (WebhookTarget if is_webhook else AppriseTarget).parse(f"{url}SECRET?xtags=SECRET")

    return target_for


@pytest.fixture
def failure(daemon_log):
    """Sends, and returns the error."""

    def failure(target):
        with pytest.raises(SendError) as error:
            target.send(NOTIFICATION)
        assert "SECRET" not in f"{error.value} {daemon_log.getvalue()}"
        return str(error.value)

    return failure


def test_ntfy_gets_the_sentence_and_the_image(receiver):
    AppriseTarget.parse(receiver.ntfy_url).send(NOTIFICATION)
    [request] = receiver.requests
    assert (request.ntfy_message, request.headers["X-Title"], request.body) == (TEXT, "sightd: porch", JPEG)
    assert "X-Icon" not in request.headers


def test_an_email_has_the_sentence_as_text_and_the_image_attached(smtp):
    AppriseTarget.parse(smtp.url + "&format=html").send(NOTIFICATION)
    [message] = smtp.messages
    assert message["Subject"] == "sightd: porch"
    assert "&lt;b&gt;Tür" in message.get_body(["html"]).get_content()
    assert [part.get_content() for part in message.iter_attachments()] == [JPEG]


def test_a_webhook_logs_in_with_the_password_in_its_url(receiver):
    WebhookTarget.parse(receiver.url.replace("://", "://user:p%40ss@")).send(NOTIFICATION)
    assert receiver.requests[0].headers["Authorization"] == "Basic dXNlcjpwQHNz"


def test_failures_name_their_cause_and_no_secret(receiver, target_for, failure):
    receiver.status = 401
    assert failure(target_for(receiver)) == "it answered 401 Unauthorized"
    receiver.stop()
    assert failure(target_for(receiver)) == "connection refused"


def test_a_mail_server_that_refuses_or_is_down(smtp, failure):
    target = AppriseTarget.parse(smtp.url)
    smtp.reply = "550 no such user as SECRET"
    assert failure(target) == "it answered 550 (sender or recipient refused)"
    smtp.stop()
    assert failure(target) == "connection refused"


def test_a_server_that_never_answers_times_out(failure, monkeypatch):
    monkeypatch.setattr("sightd.daemon.sinks.alerts.targets.webhook.DEADLINE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert failure(WebhookTarget.parse(f"http://{address}/SECRET")) == "it did not answer in time"
        assert failure(AppriseTarget.parse(f"ntfy://{address}/SECRET?rto=0.2")) == "it did not answer in time"


def test_a_server_that_trickles_its_answer_meets_the_deadline(cleanup, monkeypatch):
    for module in "webhook", "apprise":
        monkeypatch.setattr(f"sightd.daemon.sinks.alerts.targets.{module}.DEADLINE_S", 0.5)
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    finished = threading.Event()
    cleanup.callback(finished.set)

    def trickle():
        with server.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not finished.wait(0.05):
                connection.sendall(b"x")

    address = f"127.0.0.1:{server.getsockname()[1]}"
    for target in WebhookTarget.parse(f"http://{address}"), AppriseTarget.parse(f"ntfy://{address}/topic"):
        threading.Thread(target=trickle, daemon=True).start()
        with pytest.raises(SendError, match="did not answer in time") as error:
            target.send(NOTIFICATION)
        assert error.value.may_have_arrived


def test_a_server_may_take_five_seconds_to_answer(receiver):
    receiver.status = lambda request: time.sleep(5) or 200
    AppriseTarget.parse(receiver.ntfy_url).send(NOTIFICATION)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(("header", "wait_s"), [("600", 600), (600, 600), ("soon", 60), ("9" * 30, 86400)])
def test_a_server_says_how_long_to_wait(receiver, header, wait_s):
    receiver.status = 429
    receiver.reply_headers = {"Retry-After": formatdate(time.time() + 600) if header == 600 else header}
    with pytest.raises(SendError) as error:
        WebhookTarget.parse(receiver.url).send(NOTIFICATION)
    assert error.value.wait_s == pytest.approx(wait_s, abs=30)


def test_matrix_logs_in_once(receiver):
    receiver.reply = {"access_token": "t", "user_id": "@u:nas", "home_server": "nas", "room_id": "!r:nas"}
    target = AppriseTarget.parse(f"matrix://u:p@127.0.0.1:{receiver.port}/!r:nas")
    for _ in range(3):
        target.send(replace(NOTIFICATION, jpeg=None))
    paths = [request.path for request in receiver.requests]
    assert (sum("/login" in path for path in paths), sum("/send/" in path for path in paths)) == (1, 3)


def test_a_refusal_after_a_part_has_arrived_counts_as_a_possible_repeat(receiver):
    target = AppriseTarget.parse(receiver.ntfy_url + "?attach=http://127.0.0.1/second-part")
    for accepted, may_have_arrived in (JPEG, True), (None, False):
        receiver.status = lambda request, accepted=accepted: 200 if request.body == accepted else 403
        with pytest.raises(SendError, match="403") as error:
            target.send(NOTIFICATION)
        assert error.value.may_have_arrived == may_have_arrived


def test_the_link_is_the_tap_action_or_else_ends_the_text(receiver, smtp):
    linked = replace(NOTIFICATION, link="https://home.example/share/")
    ntfy = AppriseTarget.parse(receiver.ntfy_url)
    ntfy.send(linked)
    ntfy.send(NOTIFICATION)
    AppriseTarget.parse(receiver.ntfy_url + "?click=https://mine.example").send(linked)
    WebhookTarget.parse(receiver.url).send(linked)
    AppriseTarget.parse(smtp.url).send(linked)
    *pushes, post = receiver.requests
    assert [(each.headers.get("X-Click"), each.ntfy_message.endswith("/share/")) for each in pushes] == [
        (linked.link, False),
        (None, False),
        ("https://mine.example", True),
    ]
    assert post.json["link"] == linked.link
    assert linked.link in smtp.messages[0].get_body().get_content()


@pytest.mark.parametrize("status", [302, 307])
def test_redirects_are_not_followed(receiver, second_receiver, target_for, failure, status):
    receiver.status = status
    receiver.reply_headers = {"Location": second_receiver.url}
    assert "redirects are not followed" in failure(target_for(receiver))
    assert not second_receiver.requests


def send_from_new_process(webhook, notify, **variables):
    """Libraries read the environment once."""
    script = f"""
from {__name__} import *
WebhookTarget.parse({webhook!r}).send(NOTIFICATION)
for url in {notify!r}:
    AppriseTarget.parse(url).send(NOTIFICATION)
"""
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    subprocess.run(
        [sys.executable, "-c", script], env=environment | variables, check=True, timeout=60, cwd=ROOT
    )


def test_a_proxy_in_the_environment_is_not_used(receiver, second_receiver):
    proxy = f"http://127.0.0.1:{second_receiver.port}"
    send_from_new_process(receiver.url, [receiver.ntfy_url], http_proxy=proxy)
    assert (len(receiver.requests), len(second_receiver.requests)) == (2, 0)


def test_a_certificate_is_refused_until_its_authority_is_trusted(failure, tmp_path):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with HttpReceiver(tls) as https, SmtpReceiver(tls) as smtp:
        notify = [https.ntfy_url, smtp.url]
        for target in WebhookTarget.parse(https.url), *map(AppriseTarget.parse, notify):
            assert failure(target) == "its TLS certificate is not trusted"
        assert (https.requests, smtp.messages) == ([], [])

        ca_file = str(tmp_path / "ca.pem")
        authority.cert_pem.write_to_path(ca_file)
        send_from_new_process(https.url, notify, SSL_CERT_FILE=ca_file, REQUESTS_CA_BUNDLE=ca_file)
        assert (len(https.requests), len(smtp.messages)) == (2, 1)


def test_a_server_that_refuses_images_still_gets_the_sentence(receiver):
    receiver.status = lambda request: 400 if request.body == JPEG else 200
    warning = AppriseTarget.parse(receiver.ntfy_url).send(NOTIFICATION)
    assert "refuses images" in warning
    assert [request.ntfy_message for request in receiver.requests] == [TEXT]
