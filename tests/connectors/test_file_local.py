import asyncio
import errno
import fcntl
import os

import pytest

from connectors import Forbidden, Host, InvalidArguments, Rejected
from tests.support.contract import build, call, connected, context, prepare


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root" / "folder").mkdir(parents=True)
    (tmp_path / "root" / "folder" / "a.txt").write_text("inside")
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "a.txt").write_text("outside")
    return tmp_path / "root"


@pytest.fixture
async def driver(root):
    async with connected("file", {"root": str(root)}) as driver:
        yield driver


async def data(driver, verb, **payload):
    return (await call(driver, f"file.{verb}", payload)).data


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


ON_A_FILE = [("read", {}), ("write", {"content": "x"}), ("delete", {})]


@pytest.mark.parametrize(("verb", "more"), ON_A_FILE)
@pytest.mark.parametrize(
    "path", ["../outside/a.txt", "to-file", "to-folder/a.txt", "to-inside", "to-nothing"]
)
async def test_neither_dots_nor_links_are_followed(driver, root, verb, more, path):
    (root / "to-file").symlink_to("../outside/a.txt")
    (root / "to-folder").symlink_to("../outside")
    (root / "to-inside").symlink_to("folder/a.txt")
    (root / "to-nothing").symlink_to("../outside/new.txt")
    with pytest.raises(Forbidden):
        await data(driver, verb, path=path, **more)
    assert contents(root.parent / "outside") == {"a.txt": "outside"}
    assert contents(root / "folder") == {"a.txt": "inside"}


async def test_only_ordinary_files_are_listed_and_searched(driver, root):
    (root / "to-file").symlink_to("../outside/a.txt")
    (root / "to-folder").symlink_to("../outside")
    os.mkfifo(root / "pipe")
    (root / os.fsdecode(b"not-utf8-\xff")).write_text("side")
    assert [entry["path"] for entry in (await data(driver, "list"))["entries"]] == ["folder"]
    assert [match["text"] for match in (await data(driver, "search", query="side"))["matches"]] == ["inside"]
    with pytest.raises(Forbidden):
        await data(driver, "list", path="to-folder")
    with pytest.raises(Rejected, match="not an ordinary file"):
        await data(driver, "read", path="pipe")


async def test_an_absolute_path_starts_at_the_root(driver, root):
    with pytest.raises(Rejected, match="There is no file"):
        await data(driver, "read", path=str(root.parent / "outside" / "a.txt"))


async def test_the_root_may_be_a_link_but_not_to_the_gateways_data(root):
    link = root.parent / "link"
    link.symlink_to(root)
    async with connected("file", {"root": str(link)}) as driver:
        assert (await data(driver, "read", path="folder/a.txt"))["content"] == "inside"
    with pytest.raises(Forbidden):
        await build("file", {"root": str(link)}, host=Host(True, (root / "folder",))).connect()


@pytest.mark.parametrize(("verb", "more"), ON_A_FILE)
@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("folder", Rejected),
        ("folder/a.txt/b", Rejected),
        ("x" * 300, Rejected),
        ("folder/", InvalidArguments),
    ],
    ids=["folder", "under a file", "long name", "trailing slash"],
)
async def test_what_cannot_be_a_file_is_explained(driver, root, verb, more, path, error):
    with pytest.raises(error) as raised:
        await data(driver, verb, path=path, **more)
    assert str(root) not in raised.value.message
    assert contents(root / "folder") == {"a.txt": "inside"}


async def test_a_write_keeps_permissions_and_respects_read_only(driver, root):
    file = root / "folder" / "a.txt"
    file.chmod(0o640)
    await data(driver, "write", path="folder/a.txt", content="new")
    assert file.stat().st_mode & 0o777 == 0o640
    file.chmod(0o440)
    with pytest.raises(Rejected, match="read-only"):
        await data(driver, "write", path="folder/a.txt", content="newer")


async def test_a_full_disk_leaves_the_old_file_and_no_litter(driver, root, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Rejected, match="No space"):
        await data(driver, "write", path="folder/a.txt", content="new")
    assert contents(root / "folder") == {"a.txt": "inside"}


async def test_a_reader_never_sees_half_a_write(driver):
    versions = [letter * 90_000 for letter in "abcd"]
    await data(driver, "write", path="a", content=versions[0])

    async def read():
        return (await data(driver, "read", path="a"))["content"]

    async def write(content):
        await data(driver, "write", path="a", content=content)
        return content

    seen = await asyncio.gather(*(job for content in versions * 5 for job in (write(content), read())))
    assert set(seen) == set(versions)


async def test_a_preview_makes_no_folder(driver, root):
    await driver.preview(prepare(driver, "file.write", {"path": "new/a", "content": "x"}), context())
    assert not (root / "new").exists()


async def test_a_large_folder_is_paged(driver, root):
    for n in range(1200):
        (root / f"{n:04}").touch()
    first = await data(driver, "list", limit=1000, recursive=True)
    rest = await data(driver, "list", limit=1000, recursive=True, after=first["next"])
    paths = [entry["path"] for entry in first["entries"] + rest["entries"]]
    assert (paths, rest["next"]) == ([*(f"{n:04}" for n in range(1200)), "folder/a.txt"], None)


async def test_a_folder_that_hangs_leaves_the_loops_threads_to_others(driver, root):
    folder = os.open(root, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    writes = asyncio.gather(*(data(driver, "write", path=f"{n}.txt", content="x") for n in range(40)))
    try:
        await asyncio.sleep(0)
        assert await asyncio.wait_for(asyncio.to_thread(int), 10) == 0
    finally:
        os.close(folder)
        assert len(await writes) == 40
