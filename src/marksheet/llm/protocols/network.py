"""The way to a provider that the environment asks for: through which proxy, and trusting which certificates."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from ssl import SSLContext
from urllib.parse import urlsplit
from urllib.request import getproxies


def proxy_for(address: str) -> str | None:
    """aiohttp's `trust_env` would look again for each call, in a thread, and would send passwords from .netrc."""
    proxies = getproxies()
    proxy = proxies.get(urlsplit(address).scheme) or proxies.get("all")
    if not proxy or any(_exempts(rule.strip().lower(), address) for rule in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(rule: str, address: str) -> bool:
    """A rule of NO_PROXY is `*`, a range of addresses, or a host with its subdomains and perhaps a scheme or port."""
    url = urlsplit(address)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    with suppress(ValueError):
        return ip_address(host) in ip_network(rule, strict=False)
    with suppress(ValueError):
        named = urlsplit(rule if "://" in rule else f"all://{rule}")
        if named.hostname and named.scheme in ("all", url.scheme) and named.port in (None, port):
            return named.hostname == "*" or f".{host}".endswith(f".{named.hostname.lstrip('*.')}")
    return False


def certificates() -> SSLContext:
    """Those of SSL_CERT_FILE or SSL_CERT_DIR, or else the system's, which Python alone does not find on macOS."""
    from httpx2 import create_ssl_context

    return create_ssl_context()
