import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from sightd.daemon.transport import certificate
from sightd.daemon.transport.certificate import own_certificate
from sightd.daemon.transport.control import call
from sightd.daemon.transport.web_settings import WebSettings
from tests.support.commands import invoke
from tests.support.page_client import fetch, link_of


def issue(path, **options):
    """Returns a client's context that trusts only this certificate."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1", **options).private_key_and_cert_chain_pem.write_to_path(path)
    return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())


def days(count):
    return datetime.now(UTC) + timedelta(days=count)


@pytest.mark.parametrize(
    ("table", "uses_tls"),
    [
        *((address, True) for address in ("0.0.0.0:1", "[::]:1", "192.0.2.1:1", "nas:1")),
        *((address, False) for address in ("127.0.0.1:1", "[::1]:1", "localhost:1")),
        ({"address": "0.0.0.0:1", "tls": False}, False),
    ],
)
def test_the_page_is_encrypted_wherever_other_machines_can_reach_it(table, uses_tls):
    assert WebSettings.model_validate(table).uses_tls == uses_tls


def test_it_serves_its_own_certificate_and_then_each_that_a_reload_finds(start_daemon, tmp_path):
    table = '[web]\naddress = "127.0.0.1:0"\ntls = true\n'
    daemon = start_daemon("--workers", 0, config=table)
    link = link_of(daemon)
    assert fetch(link, tls=ssl.create_default_context(cafile=daemon.state_dir / "page.crt")).status == 200
    assert (daemon.state_dir / "page.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(OSError):
        fetch(link.replace("https:", "http:"))

    daemon.config.write_text(f'{table}cert_file = "{tmp_path}/page.pem"')
    for key_type in trustme.KeyType.ECDSA, trustme.KeyType.RSA:
        trust = issue(tmp_path / "page.pem", key_type=key_type)
        call(daemon.state_dir, "reload", timeout=90)
        assert fetch(link, tls=trust).status == 200


def test_its_own_certificate_is_kept_until_it_is_damaged_or_about_to_expire(tmp_path, monkeypatch):
    def current():
        return own_certificate(tmp_path, ["192.0.2.1", "::1", "küche"])[0].read_bytes()

    first = current()
    assert current() == first
    (tmp_path / "page.key").write_text("")
    second = current()
    monkeypatch.setattr(certificate, "RENEWAL_MARGIN", certificate.LIFETIME)
    assert len({first, second, current()}) == 3


@pytest.mark.parametrize(
    ("start", "end", "warning"),
    [(-90, -1, "expired on"), (-90, 2, "expires on"), (2, 90, "not valid before"), (-1, 5, None)],
)
def test_check_warns_of_a_certificate_that_browsers_will_refuse(tmp_path, caplog, start, end, warning):
    issue(tmp_path / "page.pem", not_before=days(start), not_after=days(end))
    config = tmp_path / "sightd.toml"
    config.write_text('state_dir = "state"\n[web]\naddress = "127.0.0.1:1"\ncert_file = "page.pem"')
    assert invoke("check", config).exit_code == 0
    assert warning in caplog.text if warning else not caplog.text
