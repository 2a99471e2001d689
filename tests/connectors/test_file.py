"""What holds for both stores. test_file_local.py and test_file_s3.py have what is particular to each."""

import asyncio
from base64 import b64decode, b64encode
from uuid import uuid4

import obstore
import pytest

from connectors import Forbidden, InvalidArguments, Rejected, TargetChanged
from tests.support.contract import Call, DriverContract, Target, call, connected, context, prepare
from tests.support.minio import KEY_ID, SECRET, minio


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


class Folder:
    port = None
    secrets = ()

    def __init__(self, root):
        self.root = root

    def settings(self, port=None):
        return {"root": str(self.root)}

    def put(self, files):
        for path, content in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content)

    def files(self):
        found = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes() for path in found}


class Bucket:
    secrets = (KEY_ID, SECRET)

    def __init__(self, server):
        self.port, self.client, self.folder = server.port, server.client, f"team a/{uuid4()}"

    def settings(self, port=None):
        return {
            "root": f"s3://shop/{self.folder}",
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "access_key_id": KEY_ID,
            "secret_access_key": SECRET,
        }

    def put(self, files):
        for path, content in files.items():
            obstore.put(self.client, f"{self.folder}/{path}", content)

    def files(self):
        paths = [item["path"] for item in obstore.list(self.client, self.folder).collect()]
        return {path[len(self.folder) + 1 :]: bytes(obstore.get(self.client, path).bytes()) for path in paths}


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    return Folder(tmp_path) if request.param == "local" else Bucket(request.getfixturevalue("server"))


@pytest.fixture
async def driver(place):
    limits = {"forbidden_paths": ["private", "*.key"], "max_bytes": 10_000}
    async with connected("file", place.settings() | limits) as driver:
        yield driver


async def data(driver, verb, **payload):
    return (await call(driver, f"file.{verb}", payload)).data


async def preview(driver, verb, **payload):
    return await driver.preview(prepare(driver, f"file.{verb}", payload), context())


async def every(driver, verb, part, cursor="after", **payload):
    pages = [await data(driver, verb, **payload)]
    while pages[-1]["next"] is not None:
        pages.append(await data(driver, verb, **payload, **{cursor: pages[-1]["next"]}))
    return [item for page in pages for item in page[part]]


async def listed(driver, **payload):
    return [entry["path"] for entry in await every(driver, "list", "entries", **payload)]


class TestContract(DriverContract):
    kind = "file"

    @pytest.fixture
    def target(self, place, tmp_path):
        place.put({"notes/a.txt": b"hello"})
        return Target(
            port=place.port,
            settings=place.settings,
            dead_settings={"root": str(tmp_path / "unmounted")},
            secrets=place.secrets,
            read=Call("file.read", {"path": "/notes/./a.txt"}, resources=["path:notes/a.txt"]),
            write=lambda n: Call("file.write", {"path": f"out/{n}", "content": "x"}, [f"path:out/{n}"]),
            written=lambda: len(place.files()),
            state=place.files,
        )


@pytest.mark.parametrize("path", ["a.txt", "报告/一月 v2.md", "a+b&c=d?e#f%2e%2e/*[x]~'.txt", ".hidden"])
async def test_a_file_is_written_listed_read_and_deleted(driver, place, path):
    assert await data(driver, "write", path=path, content="茶\r\n") == {"path": path, "size": 5}
    assert place.files() == {path: "茶\r\n".encode()}
    [entry] = (await data(driver, "list", path=path.rpartition("/")[0]))["entries"]
    assert (entry["path"], entry["type"], entry["size"], entry["modified"][-6:]) == (
        path,
        "file",
        5,
        "+00:00",
    )
    read = await data(driver, "read", path=path)
    assert read == {"path": path, "content": "茶\r\n", "encoding": "utf-8", "size": 5, "next": None}
    assert await data(driver, "delete", path=path) == {"path": path, "deleted": True}
    assert place.files() == {}


@pytest.mark.parametrize("verb", ["read", "delete"])
@pytest.mark.parametrize("path", ["absent.txt", "absent/a.txt"])
async def test_a_missing_file(driver, verb, path):
    with pytest.raises(Rejected, match="There is no file"):
        await data(driver, verb, path=path)


async def test_an_empty_file_and_an_offset_past_the_end(driver, place):
    await data(driver, "write", path="empty", content="")
    place.put({"short": b"abc"})
    assert (await data(driver, "read", path="empty"))["content"] == ""
    past = await data(driver, "read", path="short", offset=9)
    assert (past["content"], past["size"], past["next"]) == ("", 3, None)


@pytest.mark.parametrize("content", ["茶".encode("gbk"), b"a\0b", b"\xef\xbb", b"ends short \xe8\x8c"])
async def test_other_bytes_travel_as_base64(driver, place, content):
    await data(driver, "write", path="a.bin", content=b64encode(content).decode() + "\n", encoding="base64")
    assert place.files() == {"a.bin": content}
    read = await data(driver, "read", path="a.bin")
    assert (read["encoding"], b64decode(read["content"])) == ("base64", content)


@pytest.mark.parametrize("limit", [4, 5, 7.0])
async def test_paging_never_splits_a_character(driver, place, limit):
    place.put({"a.txt": "\ufeff😀a茶é茶😀z".encode()})
    assert (
        "".join(await every(driver, "read", "content", "offset", path="a.txt", limit=limit)) == "😀a茶é茶😀z"
    )


async def test_sizes_are_bounded(driver, place):
    place.put({"big": b"x" * 10_001})
    result = await call(driver, "file.read", {"path": "big"})
    assert (len(result.data["content"]), result.data["next"], result.partial) == (10_000, 10_000, True)
    with pytest.raises(InvalidArguments, match="limit is 10000"):
        await data(driver, "write", path="big", content="茶" * 3334)


@pytest.mark.parametrize("limit", [1, 2, 100])
async def test_listing_is_in_order_across_pages(driver, place, limit):
    paths = ["a.txt", "a/b/c.csv", "a/d.txt", "a0.CSV", "b/x", "茶"]
    place.put(dict.fromkeys(paths, b""))
    assert await listed(driver, limit=limit, recursive=True) == paths
    assert await listed(driver, limit=limit) == ["a.txt", "a", "a0.CSV", "b", "茶"]
    assert await listed(driver, limit=limit, path="a/") == ["a/b", "a/d.txt"]
    assert await listed(driver, limit=limit, recursive=True, pattern="*.csv") == ["a/b/c.csv", "a0.CSV"]


async def test_forbidden_paths_are_neither_seen_nor_reached(driver, place):
    place.put(dict.fromkeys(["open.txt", "private/pay.txt", "a/tls.KEY", "privateer.txt"], b"word"))
    assert await listed(driver, limit=1) == ["a", "open.txt", "privateer.txt"]
    assert await listed(driver, limit=1, recursive=True) == ["open.txt", "privateer.txt"]
    found = await data(driver, "search", query="word")
    assert [match["path"] for match in found["matches"]] == ["open.txt", "privateer.txt"]
    for verb, payload in [
        ("list", {"path": "private/"}),
        ("read", {"path": "//Private/./pay.txt"}),
        ("search", {"query": "word", "files": ["a/tls.KEY"]}),
        ("write", {"path": "private/new", "content": ""}),
        ("delete", {"path": "a/tls.KEY"}),
    ]:
        with pytest.raises(Forbidden):
            await data(driver, verb, **payload)


async def test_search_finds_the_same_however_a_file_was_saved(driver, place):
    text = "Refund (a.*)\nnothing\n退款 REFUND (A.*) refund (a.*)"
    place.put({"a/clean": text.encode(), "a/windows": text.replace("\n", "\r\n").encode("utf-8-sig")})
    result = await call(driver, "file.search", {"query": "refund (a.*)", "path": "a"})
    lines = [(1, "Refund (a.*)"), (3, "退款 REFUND (A.*) refund (a.*)")]
    expected = [
        {"path": f"a/{name}", "line": n, "text": line} for name in ("clean", "windows") for n, line in lines
    ]
    assert (result.data, result.partial) == ({"matches": expected, "incomplete": [], "next": None}, False)


async def test_search_says_what_it_left_out(driver, place):
    place.put({"big": b"x" * 10_000 + b"hit", "gbk": "茶 hit".encode("gbk"), "many": b"hit\n" * 21})
    place.put({"wide": b"x" * 5000 + b"hit" + b"y" * 4000})
    result = await call(
        driver, "file.search", {"query": "hit", "files": ["wide", "many", "gbk", "big", "no"]}
    )
    assert result.partial
    assert [item["path"] for item in result.data["incomplete"]] == ["big", "gbk", "many", "no"]
    *many, wide = result.data["matches"]
    assert (len(many), len(wide["text"]), "hit" in wide["text"]) == (20, 300, True)


async def test_search_goes_on_where_it_stopped(driver, place):
    place.put({f"{n:02}": b"hit\n" * 15 for n in range(20)})
    assert (await data(driver, "search", query="hit"))["next"]
    matches = await every(driver, "search", "matches", query="hit")
    assert len({(match["path"], match["line"]) for match in matches}) == len(matches) == 300


async def test_without_overwrite_one_of_many_writers_wins(driver, place):
    writes = (data(driver, "write", path="a", content=str(n), overwrite=False) for n in range(8))
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, Rejected)]
    assert place.files() == {"a": str(winner).encode()}
    assert (await preview(driver, "write", path="a", content="x", overwrite=False))["diff"] == ""


async def test_the_preview_is_a_diff(driver, place):
    place.put({"a": b"one\ntwo\n", "image": b"\xff\xd8", "big": b"x" * 10_001})
    change = await preview(driver, "write", path="a", content="one\n2\n")
    assert change["diff"] == "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    removal = await preview(driver, "delete", path="a")
    assert removal["diff"] == "--- a/a\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-one\n-two\n"
    assert (await preview(driver, "write", path="b", content="x\n"))["diff"].endswith("@@ -0,0 +1,1 @@\n+x\n")
    assert (
        "-[2 bytes, not text]\n+x\n" in (await preview(driver, "write", path="image", content="x\n"))["diff"]
    )
    assert "-[10001 bytes, too large to show]" in (await preview(driver, "delete", path="big"))["diff"]


@pytest.mark.parametrize("seen", [{}, {"a": b"seen"}])
@pytest.mark.parametrize(
    ("verb", "more", "left"), [("write", {"content": "x"}, {"a": b"x"}), ("delete", {}, {})]
)
async def test_an_approved_write_runs_only_on_what_was_previewed(driver, place, seen, verb, more, left):
    payload = {"path": "a", **more}
    place.put(seen)
    stale = await preview(driver, verb, **payload)
    place.put({"a": b"changed since"})
    with pytest.raises(TargetChanged):
        await call(driver, f"file.{verb}", payload, approved_preview=stale)
    assert place.files() == {"a": b"changed since"}
    fresh = await preview(driver, verb, **payload)
    await call(driver, f"file.{verb}", payload, approved_preview=fresh)
    assert place.files() == left
    with pytest.raises(TargetChanged):
        await call(driver, f"file.{verb}", payload, approved_preview=fresh)


async def test_of_writes_approved_on_one_version_only_one_runs(driver, place):
    place.put({"a": b"seen"})
    payloads = [{"path": "a", "content": str(n)} for n in range(8)]
    previews = [await preview(driver, "write", **payload) for payload in payloads]
    writes = (
        call(driver, "file.write", p, approved_preview=seen)
        for p, seen in zip(payloads, previews, strict=True)
    )
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, TargetChanged)]
    assert place.files() == {"a": str(winner).encode()}


async def test_s3_keeps_to_its_folder(server):
    bucket = Bucket(server)
    obstore.put(server.client, f"{bucket.folder}-other/a", b"word")
    async with connected("file", bucket.settings()) as driver:
        assert await listed(driver, recursive=True) == []


@pytest.mark.parametrize(
    "change", [{"secret_access_key": "wrong"}, {"access_key_id": None, "secret_access_key": None}]
)
async def test_s3_refuses_a_credential(server, monkeypatch, change):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    async with connected("file", Bucket(server).settings() | change) as driver:
        assert (await driver.probe()).credential == "refused"
        with pytest.raises(Rejected, match="403"):
            await data(driver, "write", path="a", content="x")


async def test_s3_names_a_missing_bucket(server):
    async with connected("file", Bucket(server).settings() | {"root": "s3://typo"}) as driver:
        for attempt in (driver.probe, lambda: data(driver, "read", path="a")):
            with pytest.raises(Rejected, match="NoSuchBucket"):
                await attempt()
