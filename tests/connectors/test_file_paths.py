"""The file driver's settings, paths, resources and diffs, which need no store."""

import posixpath
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import Forbidden, InvalidArguments
from connectors.file import diff
from connectors.file.settings import FileSettings
from connectors.file.store import Piece
from tests.support.contract import build, prepare

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
DRIVER = build("file", {"root": "/srv/files", "forbidden_paths": ["/b/", "*/café"]})


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ({"root": "s3://shop/a/"}, "https://shop.s3.us-east-1.amazonaws.com/a"),
        ({"root": "s3://a.b", "region": "cn-north-1"}, "https://s3.cn-north-1.amazonaws.com.cn/a.b/"),
        ({"root": "s3://shop", "endpoint": "http://minio:9000/"}, "http://minio:9000/shop/"),
        ({"root": "s3://shop", "endpoint": "https://{bucket}.example.com"}, "https://shop.example.com/"),
    ],
)
def test_where_a_bucket_is(given, address):
    assert FileSettings(**given).address() == address


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"root": "files"}, "absolute path"),
        ({"root": "s3://shop/../other"}, r"\.\."),
        ({"root": "s3://shop", "endpoint": "https://user:pass@minio"}, "https://HOST"),
        ({"root": "s3://shop", "access_key_id": "id"}, "together"),
        ({"root": "/srv", "endpoint": "https://minio"}, "s3:// root"),
    ],
)
def test_bad_settings_are_explained(given, reason):
    with pytest.raises(ValidationError, match=reason):
        FileSettings(**given)


@pytest.mark.parametrize(
    ("name", "payload", "resources"),
    [
        ("file.list", {}, ("path:*",)),
        ("file.list", {"path": "/a/"}, ("path:a/*",)),
        ("file.search", {"query": "x", "files": ["z", "./a", "a"]}, ("path:a", "path:z")),
        ("file.search", {"query": "x", "path": "a"}, ()),
    ],
)
def test_resources(name, payload, resources):
    request = prepare(DRIVER, name, payload)
    assert request.resources == resources
    assert prepare(DRIVER, name, request.payload) == request


def test_another_way_to_write_an_accent_is_forbidden_too():
    with pytest.raises(Forbidden):
        prepare(DRIVER, "file.read", {"path": "a/CAFE\u0301/menu"})


@seeded
@given(st.lists(st.sampled_from(["a", "b", "B", ".", "..", "/", "/", "\\", "\n", "%2e", "茶"])).map("".join))
def test_a_path_is_refused_or_has_one_spelling_inside_the_root(path):
    try:
        request = prepare(DRIVER, "file.read", {"path": path})
    except Forbidden, InvalidArguments:
        return
    clean = request.payload["path"]
    assert f"/root/{clean}" == posixpath.normpath(f"/root/{path}")
    assert clean.split("/")[0] not in ("b", "B")
    assert request.resources == (f"path:{clean}",)
    assert prepare(DRIVER, "file.read", request.payload) == request


def patched(old, patch):
    lines, result, position = re.findall(r".*\n|.+", old), [], 0
    for line in re.findall(r"(?m)^.*\n(?:\\ No newline.*\n)?", patch)[2:]:
        line = line.removesuffix("\n\\ No newline at end of file\n")
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            result, position = result + lines[position:start], start
            continue
        if line[0] != "+":
            assert lines[position] == line[1:]
            position += 1
        if line[0] != "-":
            result.append(line[1:])
    return "".join(result + lines[position:])


def difference(old, new):
    return diff.unified("a", Piece(old.encode(), len(old.encode()), "v1"), new.encode())


texts = st.lists(st.sampled_from(["a\n", "b\n", "茶\r\n", "\n", "c", "\r", "\u2028", "-- x\n"]), max_size=40)


@seeded
@given(texts.map("".join), texts.map("".join))
def test_applying_the_diff_gives_the_new_text(old, new):
    assert patched(old, difference(old, new)) == new


def test_a_few_edits_to_a_long_file_give_a_short_diff():
    old = "".join(f"line {n}\n" for n in range(20_000))
    new = old.replace("line 5\n", "five\n").replace("line 9000\n", "").replace("line 19990\n", "end\n")
    assert difference(old, new).count("\n") < 30


def test_a_diff_that_would_take_too_long_is_coarse_and_still_exact():
    old, new = ("".join(f"{n * step % 7}\n" for n in range(20_000)) for step in (2, 3))
    assert patched(old, difference(old, new)) == new
