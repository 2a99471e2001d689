"""The connector that most tests use."""

ORDER = {"order_id": "42"}
REFUND = {"order_id": "42", "amount": 30}


def orders(url, *, read=None, write=None, settings=None, **fields):
    """`read` and `write` override fields of get_order and refund. A refund is low-risk unless they say."""
    get_order = {
        "description": "Look up one order.",
        "effect": "read",
        "binding": {"method": "GET", "path": "/orders/{order_id}"},
        "input": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
        "resource": "order:{order_id}",
    }
    refund = {
        "description": "Refund part or all of an order.",
        "effect": "write",
        "risk": "low",
        "binding": {"method": "POST", "path": "/orders/{order_id}/refunds"},
        "input": {
            "type": "object",
            "properties": {
                "order_id": {"type": "string"},
                "amount": {"type": "number"},
                "note": {"type": "string"},
            },
            "required": ["order_id", "amount"],
        },
        "resource": "order:{order_id}",
        "summary": "Refund {amount} on order {order_id}",
    }
    operations = {"get_order": get_order | (read or {}), "refund": refund | (write or {})}
    return {
        "kind": "http",
        "settings": {"url": url, **(settings or {})},
        "resilience": {"backoff": 0.01, **fields.pop("resilience", {})},
        "operations": operations | fields.pop("operations", {}),
        **fields,
    }


class Shop:
    """An orders connector on an upstream, and an agent that may call all of it."""

    def __init__(self, gateway, upstream, *, rules=(), agent=None, **definition):
        self.gateway, self.upstream = gateway, upstream
        self.name = gateway.connector(orders(upstream.url, **definition))
        self.read, self.write = f"{self.name}.get_order", f"{self.name}.refund"
        rules = [
            {key: self._named(value) for key, value in rule.items()} for rule in rules or [{"allow": "@.*"}]
        ]
        self.agent = gateway.agent(*rules, **(agent or {}))

    def _named(self, value):
        """In a rule, `@` stands for this connector's name."""
        return value.replace("@.", f"{self.name}.") if isinstance(value, str) else value

    def redefine(self, url=None, **definition):
        self.gateway.connector(orders(url or self.upstream.url, **definition), self.name)

    def get(self, order_id="42", **fields):
        return self.agent.call(self.read, {"order_id": order_id}, **fields)

    def refund(self, amount=30, order_id="42", **fields):
        return self.agent.call(self.write, {"order_id": order_id, "amount": amount}, **fields)
