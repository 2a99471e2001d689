"""What a binding does to a successful reply."""

from connectors.base import Result
from connectors.errors import BadReply, Rejected
from connectors.http import replies
from connectors.http.client import Reply
from connectors.jsontext import Json


def renamed(data: Json, names: dict[str, str]) -> Json:
    """Paths use the upstream's names and pass through lists."""
    if isinstance(data, list):
        return [renamed(item, names) for item in data]
    if not names or not isinstance(data, dict):
        return data
    # A swap is fine, but a new name never overwrites a field that keeps its own.
    kept = data.keys() - names.keys()
    result = {}
    for key, value in data.items():
        if isinstance(value, dict | list):
            inner = {path[len(key) + 1 :]: new for path, new in names.items() if path.startswith(key + ".")}
            value = renamed(value, inner) if inner else value
        new = names.get(key, key)
        result[key if new in kept or new in result else new] = value
    return result


def graphql(result: Result, reply: Reply, *, write: bool, hidden: replies.Hidden) -> Result:
    """GraphQL reports failure inside an HTTP 200. Without a `data` key, nothing was executed."""
    body = result.data
    if not isinstance(body, dict) or not body.get("errors"):
        return result
    data = body.get("data")
    if isinstance(data, dict) and any(value is not None for value in data.values()):
        return Result(body, partial=True)
    kind = BadReply if write and "data" in body else Rejected
    raise kind(
        "The upstream answered with GraphQL errors.",
        upstream_status=reply.status,
        upstream_body=replies.explanation(reply, hidden),
    )
