"""Who may call the server: the checks of a request's Host, Origin and API key."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection

from tfasr.serving._errors import Refusal

_PATH_WITHOUT_KEY = "/health"  # For load balancers, which often cannot send one.
_KEY_SUBPROTOCOL = "openai-insecure-api-key."  # OpenAI's client for browsers appends the key.


def is_loopback(host: str) -> bool:
    """Whether this name or address can stand only for the machine itself."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """The same checks serve HTTP requests and the handshakes of WebSockets."""

    def __init__(self, api_key: str | None, allowed_origins: Collection[str]) -> None:
        self._key_digest = _digest(api_key) if api_key else None
        self._allowed_origins = allowed_origins

    def check(self, request: HTTPConnection) -> None:
        """Raises a `Refusal`. It reads only the request's head."""
        host = request.headers.get("host", "").lower()
        self._check_origin(request.headers.get("origin"), host)
        if self._key_digest is None:
            _check_host(host)
        elif request.scope["type"] != "http" or request.scope["path"] != _PATH_WITHOUT_KEY:
            # Digests have one length, so the time of the comparison shows nothing of the key.
            digests = map(_digest, _offered_keys(request))
            if not any(hmac.compare_digest(digest, self._key_digest) for digest in digests):
                message = "The API key is missing or wrong. Send `Authorization: Bearer KEY`."
                raise Refusal(401, "invalid_api_key", message)

    def _check_origin(self, origin: str | None, host: str) -> None:
        """A browser lets any page post a form or open a WebSocket, but it names that page.

        Some libraries name the server itself as their origin. It serves no page, so that is safe.
        """
        own_origins = (f"http://{host}", f"https://{host}")
        if origin is not None and origin.lower() not in (*own_origins, *self._allowed_origins):
            message = "A web page may call this server only if --allowed_origins lists it."
            raise Refusal(403, "origin_not_allowed", message)


def _check_host(host: str) -> None:
    """A page can point its own name at 127.0.0.1, and so pass for the same origin as the server."""
    with suppress(ValueError):
        if is_loopback(urlsplit(f"//{host}").hostname or ""):
            return
    message = "Without an API key, the server answers only to localhost or a loopback address."
    raise Refusal(403, "host_not_allowed", message)


def _offered_keys(request: HTTPConnection) -> list[str]:
    """Browsers and telephone exchanges can give a WebSocket no headers."""
    keys = []
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        keys.append(credentials.strip())
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            keys.append(base64.b64decode(credentials).decode().partition(":")[2])
    if request.scope["type"] == "websocket":
        keys += request.query_params.getlist("api_key")[-1:]
        subprotocols = request.scope["subprotocols"]
        offered = [name for name in subprotocols if name.startswith(_KEY_SUBPROTOCOL)]
        keys += [name.removeprefix(_KEY_SUBPROTOCOL) for name in offered[-1:]]
    return keys


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
