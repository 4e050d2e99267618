"""Camera URLs, which hold secrets in many places: how one is split, shown and identified."""

import hashlib
import ipaddress
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
MAX_LOGIN_BYTES = 127
"""FFmpeg silently cuts an encoded user:password here."""
MAX_URL_LENGTH = 4096

_HOST = r"\[[0-9a-f:.]+(?:%\w+)?\]|(?!\d+(?![\w.-]))[\w.-]+"
_AUTHORITY = re.compile(rf"({_HOST})(?::(\d*))?(?=[/?#]|$)", re.IGNORECASE)
_ENCODED_LOGIN = re.compile(r"(?:[\w.~!$&'()*+,;=:-]|%[0-9A-Fa-f]{2})*", re.ASCII)

_PASSWORD_NAMES = r"pass(?:word|wd|code)?|pwd?|psw|loginpass?|userpass(?:word)?"
_TOKEN_NAMES = r"token|secret|auth|sig|signature|api_?key|key"
# Recorders put parameters in the path too, and separate them with _ , or ; as well as with &.
_NEXT_PARAMETER = r"[;,_#][a-z]+\d*=[^=&]|;\w+="
_QUERY_VALUE = rf"=.*?(?=&|{_NEXT_PARAMETER}|$)"
_PATH_VALUE = rf"=.*?(?=[&/]|{_NEXT_PARAMETER}|$)"
_IN_LOGIN_PARAMETER = re.compile(
    rf"[/?&;_](?:{_PASSWORD_NAMES}|user(?:name)?|usr|loginuse|email)=[^&/]*$", re.IGNORECASE
)
_URL_SIGNS = (
    r"(rtsps?|https?)([:;]|//)|[a-z]\w+:/",  # a scheme
    r"[^/]*:.*@",  # a login
    r"(\d+(\.\d+){3}|[\w.-]+:\d+)/",  # an address, then a path
    rf"\w.*[/?&;_]({_PASSWORD_NAMES}|{_TOKEN_NAMES})=",  # a secret parameter
)

_COMMON_WORDS = (
    "api|av|avc|axis|bin|cam|camera|cgi|ch|channel|channels|h|hevc|high|image|img|isapi|jpeg|jpg|live|low|"
    "main|media|mjpeg|mjpg|mp|onvif|picture|preview|profile|realmonitor|sdp|snap|snapshot|stream|streaming|"
    "sub|subtype|unicast|video|amp|smp"
)
_HARMLESS = re.compile(rf"(?:{_COMMON_WORDS}|(?<!\d)\d{{1,3}}(?!\d)|[._=&-])*", re.IGNORECASE)
_MAX_HARMLESS_LENGTH = 40


@dataclass(frozen=True)
class CameraUrl:
    scheme: str
    authority: str
    """The host, and the port if one was given."""
    resource: str = field(repr=False)
    """The path and query."""
    username: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, username: str | None = None, password: str | None = None) -> Self:
        """The login may be raw or percent-encoded. Raises ValueError, which quotes no part of the URL."""
        scheme, rest = url.split("://", 1)
        if scheme.lower() not in DEFAULT_PORTS:
            raise ValueError("not a valid URL: it should start with rtsp://, rtsps://, http:// or https://")
        if len(url) > MAX_URL_LENGTH:
            raise ValueError(f"the URL is longer than the limit of {MAX_URL_LENGTH} characters")
        login, location = _split_login(rest, has_password=not password)
        authority = _AUTHORITY.match(location)
        if not authority or not 0 < int(authority[2] or 1) < 65536 or re.search(r"[\s\x00-\x1f]", location):
            raise ValueError("not a valid URL: it needs a host, a port from 1 to 65535 if any, and no spaces")

        decode = unquote if _ENCODED_LOGIN.fullmatch(login) else str
        username_in_url, _, password_in_url = login.partition(":")
        parsed = cls(
            scheme.lower(),
            authority[0],
            location[authority.end() :],
            username or decode(username_in_url),
            password or decode(password_in_url),
        )
        if parsed.password and not parsed.username:
            raise ValueError("a password needs a username")
        if len(parsed._encoded_login()) > MAX_LOGIN_BYTES:
            raise ValueError(f"username and password are over {MAX_LOGIN_BYTES} bytes when URL-encoded")
        return parsed

    @property
    def address(self) -> tuple[str, int]:
        host, port = re.split(r":(?=\d*$)|$", self.authority, maxsplit=1)
        return host.strip("[]"), int(port or DEFAULT_PORTS[self.scheme])

    @property
    def without_login(self) -> str:
        return f"{self.scheme}://{self.authority}{self.resource}"

    @property
    def with_login(self) -> str:
        if not self.username:
            return self.without_login
        return f"{self.scheme}://{self._encoded_login()}@{self.authority}{self.resource}"

    @property
    def redacted(self) -> str:
        """Any part of a path may be a token, so it is shown only as far as it consists of common words."""
        shown = f"{self.scheme}://{'***@' if self.username else ''}{self.authority}"
        for part in re.findall(r"[/?#][^/?#]*", self.resource):
            if len(part) > _MAX_HARMLESS_LENGTH or not _HARMLESS.fullmatch(part[1:]):
                return f"{shown}{part[0]}***"
            shown += part
        return shown

    @property
    def id(self) -> str:
        """The same for any password, and different for URLs that differ in anything else.

        Another scheme, username or token may be another stream, or only another way to reach the same one.
        So these make a suffix, and `migration` carries a camera's data over when only that has changed.
        """
        resource = _remove_parameters(self.resource, _PASSWORD_NAMES)
        without_tokens = _remove_parameters(resource, _TOKEN_NAMES)
        stem = digest(self.authority + without_tokens)
        if self.scheme == "rtsp" and not self.username and resource == without_tokens:
            return stem
        access = f"{self.scheme}://{quote(self.username, safe='')}@{resource}"
        return f"{stem}-{digest(access)[:8]}"

    def _encoded_login(self) -> str:
        return f"{quote(self.username, safe='')}:{quote(self.password, safe='')}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def looks_like_url(text: str) -> bool:
    """Also if it is mistyped, lacks its scheme, or has lost a slash by being taken for a path."""
    return any(re.match(pattern, text, re.IGNORECASE) for pattern in _URL_SIGNS)


def _split_login(rest: str, *, has_password: bool) -> tuple[str, str]:
    """Split what follows :// into the login and the rest. Both may hold @, and a password / ? and # too."""
    standard = re.split(r"[/?#]", rest, maxsplit=1)[0].rfind("@") + 1
    starts = [standard] if _AUTHORITY.match(rest, standard) else []
    if has_password and re.match(r"[^/?#\[]*:", rest):
        for at in re.finditer("@", rest):
            in_parameter = starts and _IN_LOGIN_PARAMETER.search(rest, starts[0], at.start())
            # The port is not checked here: a mistyped one must not turn the password into the host.
            has_host = re.match(rf"(?:{_HOST})?(?:[:/?#]|$)", rest[at.end() :], re.IGNORECASE)
            if at.end() > standard and has_host and not in_parameter:
                starts.append(at.end())
    if len(starts) > 1:
        starts = [start for start in starts if _starts_with_address(rest[start:])]
        if len(starts) != 1:
            raise ValueError(
                "the URL is ambiguous, since an @ may or may not end its login: "
                "percent-encode the password (@ is %40, / is %2F), and write any @ after the host as %40"
            )
    start = starts[0] if starts else rest.rfind("@") + 1
    return rest[: max(start - 1, 0)], rest[start:]


def _starts_with_address(location: str) -> bool:
    """An IP address is too unlikely as a username or as part of a password."""
    authority = _AUTHORITY.match(location)
    host = authority[1].strip("[]") if authority else ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return True


def _remove_parameters(resource: str, names: str) -> str:
    path, mark, query = resource.partition("?")
    name = rf"(?<![a-z0-9])(?:{names})"
    path = re.sub(name + _PATH_VALUE, "", path, flags=re.IGNORECASE)
    return path + mark + re.sub(name + _QUERY_VALUE, "", query, flags=re.IGNORECASE)
