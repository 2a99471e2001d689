"""The vector driver on pgvector, with a stand-in for the embeddings endpoint."""

from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from pydantic import ValidationError

from connectors import InvalidArguments, Misconfigured, Rejected, TargetChanged, Throttled, Unreachable
from tests.support import sql_servers
from tests.support.contract import Call, DriverContract, Target, build, call, connected, context, prepare
from tests.support.sql_servers import PASSWORD

KEY = "key-of-the-embeddings-endpoint"
WORDS = ("refund", "shipping", "退款")


@pytest.fixture(scope="module")
def server():
    with sql_servers.pgvector() as server:
        server.run(
            "CREATE TABLE docs (id text PRIMARY KEY, content text, metadata jsonb, embedding vector(3))"
        )
        yield server


@pytest.fixture
def store(server):
    server.run("""DELETE FROM docs; INSERT INTO docs VALUES
        ('a', 'refund', '{"lang": "en", "year": 2023, "tags": ["money", "faq"]}', '[1, 0, 0]'),
        ('b', 'refund shipping', '{"lang": "en", "year": 2025}', '[2, 2, 0]'),
        ('c', '退款', '{"lang": "zh", "year": "unknown"}', '[0, 0, 1]'),
        ('d', 'not embedded yet', NULL, NULL)""")
    return server


@pytest.fixture
async def endpoint():
    """Embeds a text as the count of each of three words, and answers in reverse order."""
    state = SimpleNamespace(requests=[], reply=None)

    async def embed(request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.Response(status=401)
        state.requests.append(body := await request.json())
        if state.reply is not None:
            return state.reply
        vectors = [[text.count(word) for word in WORDS] for text in body["input"]]
        return web.json_response(
            {"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)][::-1]}
        )

    app = web.Application()
    app.router.add_post("/v1/embeddings", embed)
    async with Server(app) as running:
        url = str(running.make_url("/v1"))
        state.settings = {"embeddings_url": url, "embeddings_model": "counter", "embeddings_key": KEY}
        yield state


def opened(store, **settings):
    return connected("vector", {"url": store.url(), "table": "docs", **settings})


@pytest.fixture
async def docs(store, endpoint):
    async with opened(store, **endpoint.settings) as driver:
        yield driver


async def found(driver, **payload):
    return [match["id"] for match in (await call(driver, "vector.search", payload)).data["matches"]]


class TestContract(DriverContract):
    kind = "vector"

    @pytest.fixture
    def target(self, store):
        return Target(
            port=store.port,
            settings=lambda port: {"url": store.url(port), "table": "public.docs"},
            secrets=[PASSWORD],
            read=Call("vector.search", {"vector": [1, 0, 0]}, ["table:docs"]),
            write=lambda n: Call("vector.upsert", {"items": [{"id": n, "vector": [0, 1, n]}]}),
            written=lambda: store.run("SELECT count(*) FROM docs")[0][0],
        )


async def test_a_search_by_text_gives_the_closest_first(docs, endpoint):
    matches = (await call(docs, "vector.search", {"text": "refund", "top_k": 2})).data["matches"]
    assert [match["id"] for match in matches] == ["a", "b"]
    metadata = {"lang": "en", "year": 2025}
    assert matches[1] == {
        "id": "b",
        "score": pytest.approx(0.5**0.5),
        "text": "refund shipping",
        "metadata": metadata,
    }
    assert (endpoint.requests[0]["model"], endpoint.requests[0]["input"]) == ("counter", ["refund"])


async def test_a_key_may_end_with_a_line_break(store, endpoint):
    async with opened(store, **endpoint.settings | {"embeddings_key": f"{KEY}\n"}) as driver:
        assert (await driver.probe()).credential == "accepted"


async def test_top_k_is_five_and_rules_see_that(docs):
    await call(docs, "vector.upsert", {"items": [{"id": n, "vector": [1, n, 0]} for n in range(9)]})
    assert prepare(docs, "vector.search", {"text": "refund"}).payload["top_k"] == 5
    assert len(await found(docs, text="refund")) == 5


@pytest.mark.parametrize(("metric", "order"), [("cosine", "abc"), ("l2", "acb"), ("inner_product", "bac")])
async def test_each_metric_has_its_own_order(store, metric, order):
    async with opened(store, metric=metric) as docs:
        matches = (await call(docs, "vector.search", {"vector": [1, 0, 0]})).data["matches"]
    assert "".join(match["id"] for match in matches) == order
    assert matches[0]["score"] > matches[1]["score"] > matches[2]["score"]


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        ({"lang": "zh"}, "c"),
        ({"lang": "en", "year": 2025}, "b"),
        ({"year": "2025"}, ""),
        ({"tags": "faq"}, "a"),
        ({"lang": {"in": ["zh", "fr"]}}, "c"),
        ({"tags": {"ne": "faq"}}, "bc"),
        ({"year": {"gt": 2023}}, "b"),
        ({"year": {"gte": 2023, "lt": 2025}}, "a"),
        ({"year": {"lte": 3000}}, "ab"),
        ({"lang": {"gt": "en"}}, "c"),
        ({"lang') OR true --": {"gt": "' OR true --"}, '"\\': '"\\'}, ""),
    ],
)
async def test_filters(docs, conditions, ids):
    assert await found(docs, vector=[1, 0, 0], filter=conditions) == list(ids)


async def test_an_approximate_index_does_not_lose_filtered_matches(store):
    store.run("""CREATE TABLE many AS SELECT n AS id, jsonb_build_object('far', n > 1000) AS metadata,
            ARRAY[n, 1]::vector(2) AS embedding FROM generate_series(1, 2000) n;
        CREATE INDEX ON many USING hnsw (embedding vector_l2_ops); ANALYZE many""")
    async with opened(store, table="many", text_column=None, metric="l2") as many:
        assert await found(many, vector=[0, 1], top_k=2, filter={"far": True}) == [1001, 1002]
        assert len(await found(many, vector=[0, 1], top_k=100)) == 100


async def test_an_upsert_embeds_in_one_request_and_replaces(store, docs, endpoint):
    items = [
        {"id": "a", "text": "shipping"},
        {"id": "own", "text": "kept as it is", "vector": [0.5, 0, 0]},
        {"id": "new", "text": "退款 退款", "metadata": {"lang": "zh"}},
    ]
    assert (await call(docs, "vector.upsert", {"items": items})).data == {"upserted": 3}
    assert [request["input"] for request in endpoint.requests] == [["shipping", "退款 退款"]]
    assert store.run("SELECT * FROM docs WHERE id IN ('a', 'new', 'own') ORDER BY id") == [
        ("a", "shipping", {}, "[0,1,0]"),
        ("new", "退款 退款", {"lang": "zh"}, "[0,0,2]"),
        ("own", "kept as it is", {}, "[0.5,0,0]"),
    ]


async def test_a_vector_of_the_wrong_size_stores_nothing(store, docs):
    items = [{"id": "x", "vector": [1, 2, 3]}, {"id": "y", "vector": [1, 2]}]
    with pytest.raises(Rejected, match="expected 3 dimensions, not 2"):
        await call(docs, "vector.upsert", {"items": items})
    assert store.run("SELECT count(*) FROM docs") == [(4,)]


async def test_a_delete_is_tagged_previewed_and_counted(docs):
    request = prepare(docs, "vector.delete", {"ids": ["b", "a", "absent"]})
    shown = await docs.preview(request, context())
    assert (shown["count"], [row["id"] for row in shown["before"]], shown["after"]) == (2, ["a", "b"], [])
    assert (await docs.execute(request, context(approved_preview=shown))).data == {"deleted": 2}
    assert await found(docs, vector=[1, 0, 0]) == ["c"]
    assert "delete" in docs.builtins["vector.delete"].tags


async def test_an_item_that_appears_after_approval_is_not_overwritten(store, docs):
    items = [{"id": "new", "text": "refund"}, {"id": "c", "text": "shipping"}]
    request = prepare(docs, "vector.upsert", {"items": items})
    shown = await docs.preview(request, context())
    assert [[row["text"] for row in shown[side]] for side in ("before", "after")] == [
        ["退款"],
        ["shipping", "refund"],
    ]
    store.run("INSERT INTO docs (id, content) VALUES ('new', 'theirs')")
    with pytest.raises(TargetChanged):
        await docs.execute(request, context(approved_preview=shown))
    assert store.run("SELECT content FROM docs WHERE id = 'new'") == [("theirs",)]


@pytest.mark.parametrize(
    ("status", "body", "error", "cause"),
    [
        (500, "oops", Unreachable, "failed"),
        (429, "", Throttled, "busy"),
        (400, "input is too long", Rejected, "too long"),
        (200, "<html>", Misconfigured, "one vector"),
        (200, '{"data": []}', Misconfigured, "one vector"),
    ],
)
async def test_a_failed_embedding_leaves_no_write_in_doubt(store, docs, endpoint, status, body, error, cause):
    endpoint.reply = web.Response(status=status, text=body)
    with pytest.raises(error, match=cause) as raised:
        await call(docs, "vector.upsert", {"items": [{"id": "new", "text": "refund"}]})
    assert not raised.value.may_have_applied
    assert store.run("SELECT count(*) FROM docs") == [(4,)]


@pytest.mark.parametrize(
    ("operation", "payload", "cause"),
    [
        ("vector.search", {"text": "refund"}, "no embeddings endpoint"),
        ("vector.search", {"text": "refund", "vector": [1]}, "not both"),
        ("vector.search", {"vector": [0, 0.0]}, "zeros"),
        ("vector.search", {"vector": [1], "filter": {"lang": "en"}}, "no metadata"),
        ("vector.upsert", {"items": [{"id": 1, "vector": [1]}, {"id": "1", "vector": [2]}]}, "same id"),
    ],
)
def test_arguments_that_cannot_work_are_explained(operation, payload, cause):
    driver = build("vector", {"url": "postgresql://u@db.test/d", "table": "docs", "metadata_column": None})
    with pytest.raises(InvalidArguments, match=cause):
        prepare(driver, operation, payload)


async def test_probe_checks_the_table_the_key_and_the_model(store, docs, endpoint):
    assert (await docs.probe()).warnings == ()
    endpoint.reply = web.json_response({"data": [{"embedding": [1, 2]}]})
    assert "2 dimensions" in (await docs.probe()).warnings[0]
    async with opened(store, **endpoint.settings | {"embeddings_key": "wrong"}) as wrong:
        assert (await wrong.probe()).credential == "refused"
    async with opened(store, text_column="body") as misnamed:
        with pytest.raises(Misconfigured, match="body"):
            await misnamed.probe()


def test_the_endpoint_is_part_of_the_address_and_its_key_is_a_secret():
    settings = {"url": "postgresql://u@db.test/d", "table": "docs", "embeddings_url": "https://llm.test/v1"}
    driver = build("vector", {**settings, "embeddings_model": "m", "embeddings_key": KEY})
    assert [access.value for access in driver.settings.host_access()] == ["db.test", "llm.test"]
    assert "llm.test" in driver.settings.address()
    assert driver.hidden_texts() == [KEY]
    with pytest.raises(ValidationError, match="go together"):
        build("vector", settings)
    with pytest.raises(ValidationError, match="postgresql://"):
        build("vector", {"url": "mysql://u@db.test/d", "table": "docs"})
