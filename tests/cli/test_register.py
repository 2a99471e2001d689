import json

from tests.support.gateway import unique

PATHS = {
    "/orders": {"get": {"operationId": "listOrders", "summary": "订单列表"}},
    "/broken\x1b[2J": {"get": {"parameters": [{"$ref": "other.yaml#/x"}]}},
}


def test_register_shows_what_was_left_out_and_then_the_difference(gateway, upstream, tmp_path):
    name, file = unique("shop"), tmp_path / "shop.json"
    file.write_text(json.dumps({"openapi": "3.0.3", "paths": PATHS}, ensure_ascii=False), "utf-8-sig")
    first = gateway.run("register", name, "--openapi", file, "--url", upstream.url).stdout
    assert f"+ connector {name} at {upstream.url}\nOperations imported: 1.\nLeft out GET /broken" in first
    assert "\x1b" not in first

    upstream.on("GET /api.json", {"openapi": "3.0.3", "paths": {"/all": PATHS["/orders"]}})
    second = gateway.run("register", name, "--openapi", f"{upstream.url}/api.json").stdout
    assert '~ listOrders\n    ~ binding.path: "/orders" -> "/all"' in second
    gateway.run(*second.splitlines()[-1].partition("agent-reach ")[2].split())
    assert gateway.agent({"allow": f"{name}.*"}).call(f"{name}.listOrders")["data"] == {"path": "/all"}


def test_register_one_connector_from_a_file(gateway, upstream, tmp_path):
    name, file = unique("shop"), tmp_path / "shop.yaml"
    file.write_text(f"name: {name}\r\nkind: http\r\nsettings: {{url: '{upstream.url}'}}\r\n")
    done = gateway.run("register", "--connection", file)
    assert done.stdout == f"+ connector {name}\n"
    assert "has nothing to call" in done.stderr
