"""How arguments become a request, and what is refused before one is sent."""

from email import message_from_bytes
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors import BadReply, Forbidden, InvalidArguments, Rejected, jsontext
from tests.support.contract import build, call, connected, prepare
from tests.support.http_upstream import operation, upstream_server

URL = "http://127.0.0.1:9/v1"
DECLARED = [
    operation("get_order", "GET /orders/{id}", ["id"]),
    operation("export", "GET /orders/export"),
    operation("refund", "POST /orders/{id}/refunds", ["id"], ["amount"]),
    operation("edit", "PATCH /orders/{id}", ["id"]),
]
SHOP = {
    "url": URL,
    "allowed_paths": ["/orders/*", "/notes/*"],
    "forbidden_paths": ["/notes/private/*", "/orders/0"],
    "params": {"shop_id": "main"},
}


@pytest.fixture
async def upstream():
    async with upstream_server() as server:
        yield server


@pytest.fixture
def send(upstream):
    async def send(declared, payload, **more):
        async with connected("http", {"url": upstream.url, **more}, [declared]) as driver:
            driver.check(declared)
            send.result = await call(driver, declared.name, payload)
        return upstream.last

    return send


def shop(name, **payload):
    return prepare(build("http", SHOP, DECLARED), name, payload)


def described(declared, payload):
    driver = build("http", {"url": URL}, [declared])
    driver.check(declared)
    return driver.describe(prepare(driver, declared.name, payload))


async def test_other_arguments_go_in_the_body_or_the_query(send):
    seen = await send(DECLARED[2], {"id": 7.0, "amount": 10**24 + 1})
    assert (seen.target, seen.json) == ("/orders/7/refunds", {"amount": 10**24 + 1})
    find = operation("find", "GET /orders?kind=web&near={near}", ["near"], ["paid", "q", "none"])
    seen = await send(find, {"near": "a&b", "paid": True, "q": "订 +", "none": None})
    assert (seen.query, seen.body) == ("kind=web&near=a%26b&paid=true&q=%E8%AE%A2%20%2B", b"")


@pytest.mark.parametrize(
    "value", ["..", ".", "a/b", "a\\b", "%2e%2e", "a%2Fb", "", " ", "..;x", "．．", "a\n", None, []]
)
def test_a_path_argument_that_could_leave_its_segment_is_refused(value):
    with pytest.raises(InvalidArguments, match="'id'"):
        shop("get_order", id=value)


@pytest.mark.parametrize(
    ("value", "sent"), [("a?b", "a%3Fb"), ("a#b", "a%23b"), ("5%", "5%25"), ("{id}", "%7Bid%7D")]
)
async def test_any_other_path_argument_stays_one_segment(send, value, sent):
    assert (await send(DECLARED[0], {"id": value})).target == f"/orders/{sent}"


@pytest.mark.parametrize(("slashes", "sent"), [("encode", "a%2Fb"), ("keep", "a/b")])
def test_an_admin_may_allow_slashes_but_never_climbing(slashes, sent):
    get = operation("get", "GET /files/{name}", ["name"], arguments={"name": {"slashes": slashes}})
    assert described(get, {"name": "a/b"})["url"] == f"{URL}/files/{sent}"
    with pytest.raises(InvalidArguments):
        described(get, {"name": "a/../../b"})


def test_a_path_argument_cannot_spell_another_operation_or_a_forbidden_path():
    with pytest.raises(Forbidden, match="'export'"):
        shop("get_order", id="Export")
    with pytest.raises(Forbidden, match="is forbidden"):
        shop("get_order", id="0")


@pytest.mark.parametrize(
    "path",
    [
        "/orders/42/refunds", "/orders/42/refunds/", "//orders//42/./refunds", "/notes/../orders/42/refunds",
        "/orders/42/REFUNDS", "/orders/42/%72efunds", "/orders/42/refunds?x=1", "/orders/42/refunds.json",
        "/orders/42/refunds.", "/orders/42/refunds%20", "/orders/42/ｒefunds",
        "/orders/42/x/%2E%2e/refunds",
    ],
)  # fmt: skip
def test_a_generic_request_for_a_declared_operation_is_refused_by_name(path):
    with pytest.raises(Forbidden, match="'refund'"):
        shop("http.post", path=path)


def test_only_the_same_kind_of_method_counts_as_the_declared_operation():
    assert shop("http.get", path="/orders/42/refunds").resources == ("path:/orders/42/refunds",)
    with pytest.raises(Forbidden, match="'edit'"):
        shop("http.put", path="/orders/42")


@pytest.mark.parametrize(
    "path",
    [
        "http://other.test/notes/1", "notes/1", "/../notes/1", "/notes/a%2Fb", "/notes/a\\b", "/notes/..;/x",
        "/notes/%252e%252e/x", "/notes/1#x", "/notes/%00", "/notes/%ff",
        "/notes/.../x", "/notes/1\r\nHost: x",
    ],
)  # fmt: skip
def test_an_ambiguous_generic_path_is_refused(path):
    with pytest.raises(InvalidArguments):
        shop("http.get", path=path)


@pytest.mark.parametrize(
    "path", ["/admin", "/notes/../admin", "/notes/private", "/notes/PRIVATE/1", "/notesx/1"]
)
def test_generic_requests_stay_inside_the_limits(path):
    with pytest.raises(Forbidden):
        shop("http.get", path=path)


def test_without_allowed_paths_only_declared_operations_run():
    with pytest.raises(Forbidden, match="no allowed_paths"):
        prepare(build("http", {"url": URL}), "http.get", {"path": "/notes/1"})


def test_rules_see_the_canonical_request():
    request = shop("http.delete", path="/notes/./%E8%AE%A2//?a=1&a=2&b=x", query={"c": 3, "d": None})
    assert request.payload == {"path": "/notes/订/", "query": {"a": ["1", "2"], "b": "x", "c": 3}}
    assert request.resources == ("path:/notes/订",)
    assert build("http", SHOP).builtins["http.delete"].tags == ("delete",)


PIECES = ["/", "..", ".", "%2e", "%2F", "%25", "%", "notes", "private", "a", "?", ";", " ", "订", "%3F", "2e"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_an_accepted_path_is_canonical_and_inside_the_limits(tail):
    try:
        request = shop("http.get", path="/notes/" + tail)
    except InvalidArguments, Forbidden:
        return
    assert shop("http.get", **request.payload).plan == request.plan
    segments = unquote(unquote(request.plan.path)).split("/")
    assert segments[1] == "notes"
    assert not {".", ".."} & set(segments)
    assert segments[2:3] != ["private"]


@pytest.mark.parametrize(
    "payload",
    [
        {"query": {"shop_id": "other"}},
        {"query": {"Shop.ID": "other"}},
        {"query": {"shop_id": {"in": "other"}}},
        {"path": "/notes/1?shop%5Fid=other"},
        {"query": {"_method": "DELETE"}},
        {"body": {"_method": "DELETE"}},
    ],
)
def test_a_generic_request_cannot_override_a_parameter_or_the_method(payload):
    with pytest.raises(InvalidArguments, match="cannot be set"):
        shop("http.post", **{"path": "/notes/1"} | payload)


async def test_a_declared_argument_cannot_override_the_connector(send):
    arguments = {"shop": {"to": "header", "name": "x-shop"}, "key": {"to": "header", "name": "X-API-Key"}}
    find = operation("find", "GET /find", ["key", "token"], ["shop", "filter", "auth"], arguments=arguments)
    fixed = {
        "headers": {"X-Shop": "main"},
        "params": {"token": "ours", "auth": "1"},
        "auth": {"type": "api_key", "key": "k"},
    }
    seen = await send(find, {"shop": "main", "key": "theirs", "token": "theirs"}, **fixed)
    assert (seen.query, seen.headers.getall("X-Shop"), seen.headers.getall("X-API-Key")) == (
        "token=ours&auth=1",
        ["main"],
        ["k"],
    )
    for payload in ({"shop": "other"}, {"filter": {"token": "theirs"}}, {"TOKEN": "theirs"}, {"auth": "2"}):
        with pytest.raises(InvalidArguments):
            await send(find, {"key": "", "token": "", **payload}, **fixed)


def test_nothing_else_reaches_the_upstream_under_a_declared_arguments_name():
    arguments = {"amount": {"name": "amt"}}
    pay = operation("pay", "POST /pay", ["amount"], ["extra"], arguments=arguments, encoding="form")
    for smuggled in ({"amt": 1000}, {"extra": {"amt": 1000}}):
        with pytest.raises(InvalidArguments, match="another argument"):
            described(pay, {"amount": 1, **smuggled})


LIST, OBJECT = ["a", "b,c"], {"x": 1, "y": True}


@pytest.mark.parametrize(
    ("spec", "value", "written"),
    [
        ({}, LIST, "?v=a&v=b%2Cc"),
        ({}, OBJECT, "?x=1&y=true"),
        ({}, 1e-7, "?v=0.0000001"),
        ({"explode": False}, LIST, "?v=a,b%2Cc"),
        ({"explode": False}, OBJECT, "?v=x,1,y,true"),
        ({"style": "pipeDelimited"}, ["a", "b"], "?v=a%7Cb"),
        ({"style": "spaceDelimited"}, ["a", "b"], "?v=a%20b"),
        ({"style": "deepObject"}, {"eq": "x", "in": [False]}, "?v%5Beq%5D=x&v%5Bin%5D%5B0%5D=false"),
        ({"style": "json"}, {"a": None}, "?v=%7B%22a%22%3Anull%7D"),
        ({"name": "$top"}, 5, "?$top=5"),
        ({"to": "path"}, LIST, "/a,b%2Cc"),
        ({"to": "path", "explode": True}, OBJECT, "/x=1,y=true"),
        ({"to": "path", "style": "label"}, ["a", "b"], "/.a,b"),
        ({"to": "path", "style": "label", "explode": True}, OBJECT, "/.x=1.y=true"),
        ({"to": "path", "style": "matrix"}, OBJECT, "/;v=x,1,y,true"),
        ({"to": "path", "style": "matrix", "explode": True}, ["a", "b"], "/;v=a;v=b"),
        ({"to": "path", "style": "matrix", "explode": True}, OBJECT, "/;x=1;y=true"),
    ],
)
async def test_parameter_styles(send, spec, value, written):
    get = operation("get", "GET /p/{v}" if "to" in spec else "GET /p", ["v"], arguments={"v": spec})
    assert (await send(get, {"v": value})).target == "/p" + written


async def test_header_and_cookie_arguments_stay_values(send):
    get = operation("get", "GET /", [], ["h", "c"], arguments={"h": {"to": "header"}, "c": {"to": "cookie"}})
    auth = {"type": "api_key", "key": "k", "name": "sid", "location": "cookie"}
    seen = await send(get, {"h": ["a", 1], "c": "x; sid=y"}, auth=auth)
    assert (seen.headers["h"], seen.headers["Cookie"]) == ("a,1", "sid=k; c=x%3B%20sid%3Dy")
    with pytest.raises(InvalidArguments, match="line break"):
        await send(get, {"h": "a\r\nX: y"})


async def test_the_connectors_headers_leave_a_form_and_its_cookies_intact(send):
    arguments = {"theme": {"to": "cookie"}, "sid": {"to": "cookie"}}
    post = operation("post", "POST /p", ["a", "theme", "sid"], encoding="form", arguments=arguments)
    headers = {"content-type": "application/json", "cookie": "sid=ours"}
    seen = await send(post, {"a": 1, "theme": "dark", "sid": "theirs"}, headers=headers)
    assert seen.headers.getall("Content-Type") == ["application/x-www-form-urlencoded"]
    assert seen.headers.getall("Cookie") == ["sid=ours; theme=dark"]


async def test_a_form_body_leaves_query_values_in_the_url(send):
    post = operation("post", "POST /p", ["a", "q"], encoding="form", arguments={"q": {"to": "query"}})
    seen = await send(post, {"a": ["x&y", True], "q": 1})
    assert (seen.query, seen.body) == ("q=1", b"a=x%26y&a=true")
    assert seen.headers["Content-Type"] == "application/x-www-form-urlencoded"


async def test_a_multipart_body(send):
    post = operation(
        "post", "POST /p", ["file", "about"], encoding="multipart", arguments={"file": {"style": "file"}}
    )
    file = {"filename": 'a"\r\n.png', "content_type": "image/png", "base64": "AP8="}
    seen = await send(post, {"file": file, "about": {"n": 1}})
    message = message_from_bytes(f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode() + seen.body)
    assert [
        (part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
        for part in message.get_payload()
    ] == [
        (None, "application/json", b'{"n":1}'),
        ("a%22%0D%0A.png", "image/png", b"\0\xff"),
    ]
    for wrong in ({"base64": "?"}, {}, {"text": "", "content_type": "a\r\nb"}):
        with pytest.raises(InvalidArguments, match="'file'"):
            await send(post, {"file": wrong, "about": 1})


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.text("<>&\"']{}a \t\r\n订", max_size=10))
def test_an_argument_stays_text_in_xml(text):
    post = operation("post", "POST /p", ["a"], encoding="xml", template='<r id="{a}"><v>{a}</v></r>')
    root = ElementTree.fromstring(described(post, {"a": text})["body"])
    assert (root.get("id"), [child.text or "" for child in root]) == (text, [text])


QUERY = "query($id: ID!) { order(id: $id) { total } }"


async def test_graphql_arguments_travel_as_variables(send, upstream):
    get = operation("get", "POST /graphql", ["id"], effect="read", encoding="graphql", template=QUERY)
    assert (await send(get, {"id": '") { secrets }'})).json == {
        "query": QUERY,
        "variables": {"id": '") { secrets }'},
    }
    upstream.reply(b'{"data": {"order": {"total": null}}, "errors": [{"message": "no"}]}')
    await send(get, {"id": "1"})
    assert send.result.partial


@pytest.mark.parametrize(("rest", "kind"), [("", Rejected), (', "data": {"pay": null}', BadReply)])
async def test_graphql_errors_are_not_a_success(send, upstream, rest, kind):
    upstream.reply(f'{{"errors": [{{"message": "no"}}]{rest}}}'.encode())
    with pytest.raises(kind) as raised:
        await send(operation("pay", "POST /graphql", encoding="graphql", template="mutation { pay }"), {})
    assert raised.value.details["upstream_body"]["errors"] == [{"message": "no"}]


async def test_fields_are_renamed_both_ways(send, upstream):
    upstream.reply(
        jsontext.dumps({"rows": [{"cust_no": 1}, {"cust_no": 2, "customer": "kept"}], "cust_no": 3})
    )
    names = {"rows": "items", "rows.cust_no": "customer"}
    post = operation(
        "post", "POST /p", ["customer"], arguments={"customer": {"name": "cust_no"}}, reply_names=names
    )
    assert (await send(post, {"customer": 1})).json == {"cust_no": 1}
    assert send.result.data == {"items": [{"customer": 1}, {"cust_no": 2, "customer": "kept"}], "cust_no": 3}


@pytest.mark.parametrize(
    ("line", "binding", "cause"),
    [
        ("GET /orders/{missing}", {}, "must require"),
        ("GET /orders/{optional}", {}, "must require"),
        ("GET /orders/{a b}", {}, "brace"),
        ("GET http://other.test/", {}, "starts with /"),
        ("GET /a/%2e%2e/b", {}, "no . or .."),
        ("PUT /p", {"effect": "read"}, "effect is write"),
        ("PATCH /p", {"effect": "read"}, "effect is write"),
        ("DELETE /p", {"effect": "read"}, "effect is write"),
        ("GET /p", {"arguments": {"typo": {}}}, "does not have"),
        ("GET /p", {"arguments": {"a": {"to": "header", "name": "Authorization"}}}, "may not set"),
        ("GET /p", {"arguments": {"a": {"to": "header", "name": "X_Reach_Agent"}}}, "may not set"),
        ("GET /p", {"arguments": {"a": {"name": "optional"}}}, "two arguments"),
        ("GET /p", {"arguments": {"a": {"style": "matrix"}}}, "styles are"),
        ("POST /p", {"encoding": "text"}, "whole_body"),
        ("POST /p", {"encoding": "xml"}, "needs one"),
        ("POST /p", {"encoding": "xml", "template": "<r>{a}"}, "well-formed"),
        ("POST /p", {"encoding": "xml", "template": "<{a}/>"}, "not in a name"),
        ("POST /p", {"encoding": "xml", "template": "<r><![CDATA[{a}]]></r>"}, "CDATA"),
        ("POST /p", {"encoding": "graphql", "template": "{ order(id: {a}) }"}, r"no \$a"),
        (
            "POST /p",
            {"encoding": "graphql", "template": "# x\nmutation { pay }", "effect": "read"},
            "mutation",
        ),
    ],
)
def test_a_binding_that_cannot_work_is_refused_when_saved(line, binding, cause):
    with pytest.raises(ValueError, match=cause):
        build("http", {"url": URL}).check(operation("op", line, ["a"], ["optional"], **binding))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"url": "orders.internal"}, "looks like"),
        ({"url": "https://user:hunter2@orders.test"}, "under auth"),
        ({"url": "https://orders.test?key=hunter2"}, "under params"),
        ({"allowed_paths": ["/orders/{id}"]}, "uses \\*"),
        ({"headers": {"X-Reach-Agent": "hunter2"}}, "sets the header"),
        ({"proxy": "socks5://user:hunter2@proxy.test"}, "a proxy looks like"),
    ],
)
def test_wrong_settings_name_the_cause(wrong, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        build("http", {"url": URL} | wrong)
    assert "hunter2" not in str(raised.value)
