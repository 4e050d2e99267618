"""Basic and digest logins, by RFC 7617 and RFC 7616.

aiohttp's digest middleware reads only the first challenge, of a camera's several, and lacks SHA-512-256.
"""

import base64
import hashlib
import secrets
from urllib.request import parse_http_list, parse_keqv_list

from sightd.models.errors import SightdError

_DIGEST_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


class HttpLogin:
    """The answer to a 401 with these WWW-Authenticate headers, for each request from then on."""

    def __init__(self, username: str, password: str, challenges: list[str]) -> None:
        self._username, self._password = username, password
        self._challenge = _choose_challenge(challenges)
        self._nonce_count = 0

    def authorization(self, target: str) -> str:
        username, password, challenge = self._username, self._password, self._challenge
        if not challenge:
            return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
        algorithm = challenge.get("algorithm", "MD5")

        def hashed(*parts: str) -> str:
            name = _DIGEST_HASHES[algorithm.upper().removesuffix("-SESS")]
            return hashlib.new(name, ":".join(parts).encode()).hexdigest()

        self._nonce_count += 1
        realm, nonce, client_nonce = challenge.get("realm", ""), challenge["nonce"], secrets.token_hex(8)
        secret = hashed(username, realm, password)
        if algorithm.upper().endswith("-SESS"):
            secret = hashed(secret, nonce, client_nonce)
        protection = [f"{self._nonce_count:08x}", client_nonce, "auth"] if "qop" in challenge else []
        response = hashed(secret, nonce, *protection, hashed("GET", target))
        fields = {"username": username, "realm": realm, "nonce": nonce, "uri": target, "response": response}
        if "opaque" in challenge:
            fields["opaque"] = challenge["opaque"]
        header = "Digest " + ", ".join(f'{name}="{value}"' for name, value in fields.items())
        if "algorithm" in challenge:
            header += f", algorithm={algorithm}"
        return header + (', nc={}, cnonce="{}", qop={}'.format(*protection) if protection else "")


def _choose_challenge(headers: list[str]) -> dict[str, str]:
    """The fields of a digest challenge; none for a basic one."""
    for header in headers:
        scheme, _, rest = header.partition(" ")
        pairs = [pair for pair in parse_http_list(rest) if pair.partition("=")[2]]
        fields = {name.lower(): value for name, value in parse_keqv_list(pairs).items()}
        algorithm = fields.get("algorithm", "MD5").upper().removesuffix("-SESS")
        if scheme.lower() == "digest" and "nonce" in fields and algorithm in _DIGEST_HASHES:
            return fields
    if headers and not any(header.lower().startswith("basic") for header in headers):
        raise SightdError("the camera wants a kind of login other than basic or digest")
    return {}
