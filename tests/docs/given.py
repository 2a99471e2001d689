"""What a page's prose takes the reader to have already, such as an OpenAPI file or a model."""

import json
import re
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

from standardwebhooks import Webhook

from tests.docs.pages import PAGES, ROOT
from tests.docs.terminal import SECRET
from tests.support.servers import eventually
from tests.support.sql_servers import Sqlite, pgvector

ORDER = {"id": "42", "status": "paid", "items": [{"sku": "A-1", "price": 12}]}


def secrets(upstream, folder):
    """A value for every `{env: NAME}` in the manual. Those that are addresses lead to the mock."""
    texts = [(ROOT / page).read_text("utf-8") for page in PAGES]
    texts += [file.read_text("utf-8") for file in ROOT.glob("docs/examples/*/reach.yaml")]
    mock = upstream.url.removeprefix("http://")
    orders = Sqlite(folder / "orders.db")
    orders.run("""CREATE TABLE orders (id integer, customer_id text, tracking_no text, phone text);
        INSERT INTO orders VALUES (10086, 'u-1', 'SF1', '138')""")
    return {
        **dict.fromkeys(re.findall(r'\{"?env"?: "?([A-Z_]+)', "".join(texts)), SECRET),
        "ORDER_DB_URL": orders.url(),
        "KNOWLEDGE_DB_URL": f"postgresql://agents@{mock}/knowledge",
        "CACHE_URL": f"redis://{mock}/0",
        "BROKER_URL": f"amqp://agents:password@{mock}/shop",
        "SUPPORT_SLACK_URL": f"json://{mock}/chat",
    }


def a_refund(terminal):
    assert terminal.agent.call("orders.refund", {"order_id": "42", "amount": 5})["status"] == "succeeded"


def statistics(terminal):
    def counted():
        [orders] = terminal.gateway.admin.get("stats").json()["results"]
        return orders["health"]["state"] == "healthy"

    terminal.agent.call("orders.get_order", {"order_id": "42"})
    eventually(counted, seconds=60)


def a_model_and_an_approver(terminal):
    asked = {"id": "1", "function": {"name": "orders__get_order", "arguments": '{"order_id": "42"}'}}

    def create(model, messages, tools):
        assert asked["function"]["name"] in [tool["function"]["name"] for tool in tools]
        answered = len(messages) > 1
        assert not answered or json.loads(messages[-1]["content"]) == ORDER
        return SimpleNamespace(
            choices=[SimpleNamespace(message=SimpleNamespace(tool_calls=[asked][answered:]))]
        )

    def approve():
        [held] = eventually(lambda: approver.get("approvals").json()["results"], seconds=60)
        approver.approve(held["call_id"]).raise_for_status()

    approver = terminal.gateway.admin
    threading.Thread(target=approve, daemon=True).start()
    openai = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
    terminal.python_names.update(openai=openai, model="scripted")


def a_callback(terminal):
    now, body = datetime.now(UTC), '{"type": "call.succeeded"}'
    headers = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign("1", now, body),
    }
    terminal.python_names["request"] = SimpleNamespace(body=body, headers=headers)


def a_past_month(terminal):
    script = """if True:
        from datetime import UTC, datetime
        from reach_admin.cli.installation import opened
        from tests.benchmarks import history
        with opened():
            history.fill(3, days=1, connectors=1, agents=1, until=datetime(2026, 1, 15, tzinfo=UTC))"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=terminal.gateway.environment, check=True)


def two_openapi_documents(terminal):
    def write(name, paths):
        document = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": paths}
        (terminal.folder / name).write_text(json.dumps(document))

    order = {
        "get": {"operationId": "getOrder", "parameters": [{"name": "id", "in": "path", "required": True}]}
    }
    write("shop.yaml", {"/orders/{id}": order})
    write("shop-2.yaml", {"/v2/orders/{id}": order, "/customers": {"get": {"operationId": "listCustomers"}}})


def a_proto_file(terminal):
    shutil.copy(ROOT / "docs/examples/candidate/skills.proto", terminal.folder / "shop.proto")
    terminal.offer("protoc", sys.executable, "-m", "grpc_tools.protoc", "-I.")


def a_database_with_pgvector(terminal):
    terminal.database_url = terminal.servers.enter_context(pgvector()).url()


def the_support_example(terminal):
    copy = shutil.copytree(ROOT / "docs/examples/support", terminal.folder / "docs/examples/support")
    (copy / "reach.yaml").write_text(terminal.local((copy / "reach.yaml").read_text("utf-8")), "utf-8")
    terminal.upstream.on("GET /v2/shipments/SF1", {"location": "杭州", "days_late": 0})


GIVEN = {
    "docs/auditors.md": a_refund,
    "docs/client.md": a_model_and_an_approver,
    "docs/connectors/grpc.md": a_proto_file,
    "docs/connectors/openapi.md": two_openapi_documents,
    "docs/connectors/vector.md": a_database_with_pgvector,
    "docs/examples/README.md": the_support_example,
    "docs/monitoring.md": statistics,
    "docs/notifications.md": a_callback,
    "docs/proof.md": a_refund,
    "docs/retention.md": a_past_month,
}
