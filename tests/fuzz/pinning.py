"""Keeps generated requests from naming any host, file, variable or command."""

ADDRESSES = ("url", "webhook", "issuer", "document_url")
DOCUMENTS = ("config", "document")


def pinned(value, mock):
    """With `mock` wherever the gateway would find something to connect to, read or run."""
    if isinstance(value, bytes):
        return value.replace(b":", b"")  # Without a colon, no name has a value in JSON or YAML.
    if isinstance(value, list | tuple):
        return [pinned(item, mock) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: _field(name, item, mock) for name, item in value.items() if name not in ("env", "file")}


def _field(name, value, mock):
    if value is None:
        return None
    if name in ADDRESSES:
        return mock
    if name in DOCUMENTS and isinstance(value, str):
        return value.replace(":", "")
    if name == "kind" and isinstance(value, str):
        return "http"
    if name == "settings" and isinstance(value, dict):
        return {"url": mock}
    if name in ("servers", "host"):
        return None
    return pinned(value, mock)
