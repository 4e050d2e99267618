import os

import pytest

from sightd.daemon.config_fields import Address
from sightd.daemon.transport.page_token import PageToken, renew_token
from sightd.daemon.web.access import page_links
from sightd.models.errors import SightdError
from tests.support.commands import invoke
from tests.support.page_client import fetch
from tests.support.servers import DaemonProcess


def test_the_token_is_private_and_lasts_until_it_is_renewed(tmp_path):
    token = PageToken(tmp_path)
    first = token.text
    assert PageToken(tmp_path).text == first
    renew_token(tmp_path)
    token.reread()
    assert PageToken(tmp_path).text == token.text != first
    assert (tmp_path / "page.token").stat().st_mode & 0o777 == 0o600


def test_the_token_is_replaced_while_the_daemon_is_stopped(tmp_path):
    old = PageToken(tmp_path).text
    assert invoke("page", "--new-token", "--state-dir", tmp_path).exit_code == 0
    assert not PageToken(tmp_path).verify(old)
    with pytest.raises(SightdError, match="there is no state folder"):
        invoke("page", "--new-token", "--state-dir", tmp_path / "typo")


@pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner needs root")
def test_a_token_that_root_makes_belongs_to_the_service(tmp_path):
    os.chown(tmp_path, 4321, 4321)
    renew_token(tmp_path)
    assert (tmp_path / "page.token").stat().st_uid == 4321


@pytest.mark.parametrize("content", [b"", b"short\n", b"a/b" * 10, b"\xff" * 30])
def test_a_weak_token_is_refused(tmp_path, content):
    (tmp_path / "page.token").write_bytes(content)
    with pytest.raises(SightdError, match=r"page\.token should hold"):
        PageToken(tmp_path)


def test_a_token_that_cannot_be_stored_serves_for_one_run(tmp_path, caplog):
    assert len(PageToken(tmp_path / "missing").text) >= 20
    assert "will change with the next start" in caplog.text


def test_links_name_addresses_that_a_browser_can_use():
    assert page_links("https", Address("::1", 80), "token") == ["https://[::1]:80/token/"]
    assert "http://127.0.0.1:80/token/" in page_links("http", Address("0.0.0.0", 80), "token")


def test_the_journal_gets_no_token_but_the_command_prints_it(tmp_path):
    (log := tmp_path / "daemon.log").touch()
    journal = {"JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino}"}
    with DaemonProcess(tmp_path, "--web", "127.0.0.1:0", "--workers", 0, config="", env=journal) as daemon:
        daemon.start().wait_for_output("Live page: `sightd page` prints the link")
        link = daemon.ask("page").stdout.strip()
        assert fetch(link).status == 200
        assert (
            link.split("/")[-2] not in daemon.output + daemon.ask("status", "--json").stdout + daemon.scrape()
        )


def test_there_is_no_page_unless_it_is_asked_for(start_daemon):
    daemon = start_daemon("--workers", 0, config="")
    result = daemon.ask("page")
    assert result.returncode == 1
    assert "serves no page" in result.stderr
    assert "Live page" not in daemon.output
