"""Access control. A model holds people's histories, so other machines need a bearer token."""

import hmac
import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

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


class Authorization:
    """Requires the bearer token or, if there is none, a Host header that names this machine.

    The Host check prevents DNS rebinding, in which a web page points its own name at loopback.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if not self._token:
            if _is_local(headers.get(b"host", b"")):
                return None
            detail = "With no token, the Host header must be localhost or a loopback address."
            return JSONResponse({"detail": detail}, 403)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        valid = scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token)
        if valid or scope["path"] == "/health":  # load balancers' probes carry no token
            return None
        detail = "This server needs its token, in the header 'Authorization: Bearer TOKEN'."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _address(host: str) -> IPv4Address | IPv6Address:
    return ip_address("127.0.0.1" if host.lower() == "localhost" else host)


@lru_cache(16)
def _is_local(header: bytes) -> bool:
    match = _HOST.fullmatch(header.decode("latin-1"))
    try:
        return match is not None and _address(match[1] or match[2]).is_loopback
    except ValueError:
        return False
