from reach_admin.audit.proof.sealing import seal
from reach_admin.people.actor import Actor
from reach_admin.registry.advice import advise, invalid_shares
from reach_admin.registry.catalog import listings
from tests.support.gateway import unique

DESCRIBED = {"type": "string", "description": "As printed on the receipt."}


def read(description, **arguments):
    schema = {"type": "object", "properties": arguments, "required": list(arguments)}
    return {
        "description": description,
        "effect": "read",
        "binding": {"method": "GET", "path": "/x"},
        "input": schema,
    }


OPERATIONS = {
    "good": read("Look up the balance of a gift card.", card_id=DESCRIBED, sql=DESCRIBED),
    "chinese": read("查询会员的积分余额和有效期"),
    "blank": read(" "),
    "get_user": read("Gets the user data."),
    "get_order": read("Look up one order by its number, with status and items."),
    "find_order": read("Looks up an order by number, with its items and status."),
    "terse": read("Reserve stock in the warehouse.", itemQty=DESCRIBED, shelf={"type": "string"}),
    "demanding": read("Estimate postage for a parcel.", **{f"side{n}": DESCRIBED for n in range(6)}),
    "foreign": read("Count tickets that wait for support.", 队列=DESCRIBED),
}


def test_each_weakness_is_found_and_apply_is_brief(gateway):
    name = unique("desk")
    connectors = {name: {"kind": "http", "settings": {"url": "http://127.0.0.1:1"}, "operations": OPERATIONS}}
    warnings = gateway.apply(connectors=connectors)["warnings"]

    found = [(one.tool.name, one.kind) for one in advise(listings([name])[name].tools.values())]
    assert found.pop(1) in [("get_order", "duplicate"), ("find_order", "duplicate")]
    assert found == [
        ("blank", "missing"),
        ("get_user", "vague"),
        ("foreign", "unportable"),
        ("demanding", "required"),
        ("terse", "abbreviated"),
        ("terse", "undocumented"),
    ]
    assert len(warnings) == 6 and f"{name}.blank" in warnings[0] and "(2)" in warnings[-1]
    assert gateway.apply(connectors=connectors)["warnings"] == []


def test_a_tool_whose_calls_often_fail_validation(shop):
    made = shop()
    for number in range(10):
        made.get(42 if number < 3 else "42")
    made.refund("too few calls to tell")
    seal()
    shares = invalid_shares(Actor.command_line(), made.name)
    first = advise(listings([made.name])[made.name].tools.values(), shares)[0]
    assert shares == {made.read: 0.3}
    assert (first.tool.name, first.kind) == ("get_order", "failing") and "30%" in first.text
