"""Access control. A model holds people's histories, so other machines need a bearer token."""

import hmac
import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from fastapi import HTTPException
from starlette.types import Scope

from penchant.errors import SettingError

TOKEN_VARIABLE = "PENCHANT_TOKEN"

_HOST = re.compile(r"(?:\[([^]]+)\]|([^:]+))(?::[0-9]*)?")


def checked_address(host: str, token: str | None) -> IPv4Address | IPv6Address:
    """The address to listen on, if it is safe with this token."""
    if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
        raise SettingError(
            "The token must be 16 or more ASCII characters, with no spaces. To make one, run: "
            'python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    try:
        address = _address(host)
    except ValueError:
        raise SettingError(f"The host must be an IP address or localhost, not {host!r}.") from None
    if token is None and not address.is_loopback:
        raise SettingError(
            f"Other machines can reach {host}, and the model holds people's histories. Put a token "
            f"in {TOKEN_VARIABLE}, or in a file named by --token-file."
        )
    return address


def check_access(scope: Scope, token: bytes | None) -> None:
    """Require the bearer token or, if there is none, a Host header that names this machine.

    The Host check prevents DNS rebinding, in which a web page points its own name at loopback.
    """
    headers = dict(scope["headers"])
    if token is None:
        if not _is_local(headers.get(b"host", b"")):
            detail = "With no token, the Host header must be localhost or a loopback address."
            raise HTTPException(403, detail)
        return
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    valid = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)
    if not valid and scope["path"] != "/health":  # load balancers' probes carry no token
        detail = "This server needs its token, in the header 'Authorization: Bearer TOKEN'."
        raise HTTPException(401, detail, {"www-authenticate": "Bearer"})


def _address(host: str) -> IPv4Address | IPv6Address:
    return ip_address("127.0.0.1" if host.lower() == "localhost" else host)


@lru_cache(16)
def _is_local(header: bytes) -> bool:
    match = _HOST.fullmatch(header.decode("latin-1"))
    try:
        return match is not None and _address(match[1] or match[2]).is_loopback
    except ValueError:
        return False
