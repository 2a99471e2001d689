"""Where a document says that its API is, and how to authenticate to it."""

import re
from urllib.parse import urljoin

from connectors.http.fields import web_url
from connectors.jsontext import Json, JsonObject
from reach_admin.registry.openapi.document import Document, Unusable, listed, mapping, strings, text


def first_server(document: Document) -> str:
    """Empty if there is none, and only a path if the document names no host."""
    root = document.root
    if not document.swagger:
        return next(iter(servers(root)), "")
    path = ("/" + text(root.get("basePath")).strip("/")).rstrip("/")
    schemes = strings(root.get("schemes"))
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    host = text(root.get("host")).rstrip("/")
    return (host if "://" in host or not host else f"{scheme}://{host}") + path


def servers(owner: JsonObject) -> list[str]:
    return [_filled(mapping(server)) for server in listed(owner.get("servers"))]


def _filled(server: JsonObject) -> str:
    def value(found: re.Match[str]) -> str:
        variable = mapping(mapping(server.get("variables")).get(found[1]))
        return text(variable.get("default", next(iter(listed(variable.get("enum"))), found[0])))

    url = re.sub(r"\{([^{}]*)\}", value, text(server.get("url"))).rstrip("/")
    return "https:" + url if url.startswith("//") else url


def absolute(url: str) -> str | None:
    try:
        return web_url(url.partition("?")[0])
    except ValueError:
        return None


def schemes(document: Document) -> dict[str, JsonObject]:
    root = document.root
    found = {}
    for name, scheme in mapping(
        root.get("securityDefinitions") or mapping(root.get("components")).get("securitySchemes")
    ).items():
        try:
            found[name] = document.follow(scheme)
        except Unusable:
            continue
    return found


def key_places(document: Document) -> set[tuple[str, str]]:
    """Parameters that carry the connector's credential, which no agent should be asked for."""
    keys = [scheme for scheme in schemes(document).values() if scheme.get("type") == "apiKey"]
    return {(text(scheme.get("in")), text(scheme.get("name")).lower()) for scheme in keys}


def auth_hint(document: Document, url: str | None) -> JsonObject | None:
    """The `auth` setting without its secrets, for the scheme that the document asks for first."""
    known = schemes(document)
    asked = [name for choice in listed(document.root.get("security")) for name in mapping(choice)]
    hints = (_hint(known[name], url) for name in [*asked, *known] if name in known)
    return next(filter(None, hints), None)


def _hint(scheme: JsonObject, url: str | None) -> JsonObject | None:
    kind = text(scheme.get("scheme") if scheme.get("type") == "http" else scheme.get("type")).lower()
    if kind in ("basic", "bearer"):
        return {"type": kind}
    if kind == "apikey" and scheme.get("in") in ("header", "query", "cookie") and text(scheme.get("name")):
        return {"type": "api_key", "name": text(scheme["name"]), "location": scheme["in"]}
    if kind not in ("oauth2", "openidconnect"):
        return None
    flows = mapping(scheme.get("flows"))
    flow: Json = flows.get("clientCredentials") or flows.get("authorizationCode") or scheme
    token_url = text(mapping(flow).get("tokenUrl"))
    if token_url.startswith("/") and not token_url.startswith("//") and url:
        token_url = urljoin(url, token_url)
    return {"type": "oauth2", "token_url": token_url} if absolute(token_url) else {"type": "bearer"}
