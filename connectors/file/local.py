"""A folder on the gateway's machine.

Every step down from the root is opened relative to the one before and follows no link, so nothing that is
renamed meanwhile can lead outside. A link that stays inside is refused too: it is a second name for a file,
which rules would not know.
"""

import asyncio
import errno
import fcntl
import os
import secrets
import stat
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from connectors import Forbidden, Interrupted, Probe, Rejected, Unreachable
from connectors.file import paths
from connectors.file.store import ABSENT, Entry, Piece, changed

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a named pipe would otherwise never open
_BATCH = 250
_THREADS = 8


class LocalStore:
    def __init__(self, root: Path, hidden: paths.Hidden) -> None:
        self._root = root
        self._hidden = hidden
        # Threads of its own: a mount that hangs must not take those on which the gateway reads its rules.
        self._threads = ThreadPoolExecutor(_THREADS, "files")

    async def walk(self, folder: str, recursive: bool, after: str) -> AsyncGenerator[Entry]:
        pending = await self._in_thread(self._children, folder, after)
        while pending:
            if recursive and pending[-1].endswith("/"):
                with suppress(Rejected, Forbidden):  # removed meanwhile, or closed to us
                    pending += await self._in_thread(self._children, pending.pop()[:-1], after)
                continue
            parent, batch = _parent(pending[-1]), [pending.pop()]
            while pending and len(batch) < _BATCH and _parent(pending[-1]) == parent:
                if recursive and pending[-1].endswith("/"):
                    break
                batch.append(pending.pop())
            for entry in await self._in_thread(self._entries, parent, batch):
                if entry.path > after:
                    yield entry

    async def read(self, path: str, offset: int, length: int) -> Piece | None:
        return await self._in_thread(self._read, path, offset, length)

    async def write(self, path: str, data: bytes, expected: str | None) -> None:
        await self._in_thread(self._write, path, data, expected)

    async def delete(self, path: str, expected: str | None) -> bool:
        return await self._in_thread(self._delete, path, expected)

    async def probe(self) -> Probe:
        await self._in_thread(self._children, "", "")
        writable = await self._in_thread(os.access, self._root, os.W_OK)
        return Probe(f"The folder can be {'read and written' if writable else 'read, but not written'}.")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _in_thread[T](self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _children(self, folder: str, after: str) -> list[str]:
        """The paths in a folder that come after `after` or lead to it, last first."""
        start = paths.as_folder(folder)
        with _explained(folder), self._folder(folder) as opened, os.scandir(opened) as found:
            children = [
                f"{start}{child.name}/" if child.is_dir(follow_symlinks=False) else start + child.name
                for child in found
            ]
        later = (path for path in children if path > after or after.startswith(path))
        return sorted((path for path in later if path[-1] != "/" or self._enterable(path[:-1])), reverse=True)

    def _enterable(self, folder: str) -> bool:
        return paths.is_canonical(folder) and folder not in self._hidden

    def _entries(self, parent: str, batch: list[str]) -> list[Entry]:
        entries = []
        with _explained(parent), suppress(FileNotFoundError), self._folder(parent) as opened:
            for path in batch:
                if path.endswith("/"):
                    entries.append(Entry(path))
                elif (status := _status(opened, path.rpartition("/")[2])) and stat.S_ISREG(status.st_mode):
                    modified = datetime.fromtimestamp(int(status.st_mtime), UTC).isoformat()
                    entries.append(Entry(path, status.st_size, modified))
        return entries

    def _read(self, path: str, offset: int, length: int) -> Piece | None:
        parent, _, name = path.rpartition("/")
        with _explained(path), suppress(FileNotFoundError), self._folder(parent) as folder:
            descriptor = os.open(name, _FILE, dir_fd=folder)
            try:
                status = _regular(os.fstat(descriptor), path)
                data = os.pread(descriptor, min(length, max(status.st_size - offset, 0)), offset)
            finally:
                os.close(descriptor)
            return Piece(data, status.st_size, _version(status))
        return None

    def _write(self, path: str, data: bytes, expected: str | None) -> None:
        parent, _, name = path.rpartition("/")
        temporary = paths.TEMPORARY + secrets.token_hex(8)
        with _explained(path), self._folder(parent, create=True) as folder:
            try:
                _write_new(folder, temporary, data, like=_current(folder, name, path, expected))
                # Every gateway process takes this lock, so none can write between the check and the rename.
                fcntl.flock(folder, fcntl.LOCK_EX)
                _current(folder, name, path, expected)
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
                raise
            _make_durable(folder)

    def _delete(self, path: str, expected: str | None) -> bool:
        parent, _, name = path.rpartition("/")
        with _explained(path), suppress(FileNotFoundError), self._folder(parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            _current(folder, name, path, expected)
            os.unlink(name, dir_fd=folder)
            _make_durable(folder)
            return True
        if expected not in (None, ABSENT):
            raise changed(path)
        return False

    @contextmanager
    def _folder(self, path: str, *, create: bool = False) -> Iterator[int]:
        try:
            descriptor = os.open(self._root, _FOLDER)
        except OSError as error:
            raise Unreachable(f"The connector's root folder cannot be opened: {error.strerror}.") from error
        try:
            for name in filter(None, path.split("/")):
                child = _descend(descriptor, name, create)
                os.close(descriptor)
                descriptor = child
            yield descriptor
        finally:
            os.close(descriptor)


def _parent(path: str) -> str:
    return path.removesuffix("/").rpartition("/")[0]


def _descend(folder: int, name: str, create: bool) -> int:
    try:
        return os.open(name, _FOLDER, dir_fd=folder)
    except FileNotFoundError:
        if not create:
            raise
    except NotADirectoryError:
        if (status := _status(folder, name)) and stat.S_ISLNK(status.st_mode):
            raise _link() from None
        raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)
    os.fsync(folder)
    return _descend(folder, name, create=False)


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _regular(status: os.stat_result, path: str) -> os.stat_result:
    if stat.S_ISLNK(status.st_mode):
        raise _link()
    if not stat.S_ISREG(status.st_mode):
        raise Rejected(f"{path} is {'a folder' if stat.S_ISDIR(status.st_mode) else 'not an ordinary file'}.")
    return status


def _version(status: os.stat_result) -> str:
    # The change time moves with every write, and no program can set it back.
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_ctime_ns:x}"


def _current(folder: int, name: str, path: str, expected: str | None) -> os.stat_result | None:
    status = _status(folder, name)
    version = _version(_regular(status, path)) if status else ABSENT
    if expected not in (None, version):
        raise changed(path)
    return status


def _write_new(folder: int, name: str, data: bytes, like: os.stat_result | None) -> None:
    if like and not like.st_mode & 0o222:
        raise PermissionError(errno.EACCES, "The file is read-only")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o600 if like else 0o666, dir_fd=folder), "wb") as file:
        if like:
            # Only root may give a file away, but a member of its group may keep that.
            with suppress(PermissionError):
                os.fchown(file.fileno(), -1, like.st_gid)
                os.fchown(file.fileno(), like.st_uid, -1)
            os.fchmod(file.fileno(), like.st_mode & 0o777)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _make_durable(folder: int) -> None:
    fcntl.flock(folder, fcntl.LOCK_UN)
    try:
        os.fsync(folder)
    except OSError as error:
        raise Interrupted(
            f"The change was made, but may not have reached the disk: {error.strerror}."
        ) from error


def _link() -> Forbidden:
    return Forbidden("The path passes through a symbolic link, and this connector follows none.")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise _link() from None
        raise Rejected(f"{path or 'The root folder'}: {error.strerror}.") from error
