import asyncio
from base64 import b64decode, b64encode
from functools import cached_property

from connectors import (
    Context,
    Driver,
    Forbidden,
    InvalidArguments,
    Json,
    JsonObject,
    Operation,
    Probe,
    Rejected,
    Request,
    Result,
    TargetChanged,
)
from connectors.file import diff, paths
from connectors.file.builtins import BUILTINS
from connectors.file.local import LocalStore
from connectors.file.reads import Reader
from connectors.file.s3 import S3Store
from connectors.file.settings import FileSettings
from connectors.file.store import ABSENT, Store, changed, not_found
from connectors.inputs import with_defaults


class FileDriver(Driver[FileSettings]):
    title = "Files (a folder or S3)"
    settings_model = FileSettings
    builtins = BUILTINS

    _store: Store | None = None

    @cached_property
    def _hidden(self) -> paths.Hidden:
        return paths.Hidden(self.settings.forbidden_paths)

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        payload = with_defaults(BUILTINS[operation.name].input, payload)
        if operation.name == "file.list":
            payload["path"] = self._allowed(payload["path"])
            return Request(operation, payload, (f"path:{paths.as_folder(payload['path'])}*",))
        if operation.name == "file.search":
            return self._prepare_search(operation, payload)
        payload["path"] = self._file(payload["path"])
        content = self._content(payload) if operation.name == "file.write" else None
        if content is not None and payload["encoding"] == "base64":
            payload["content"] = b64encode(content).decode()
        return Request(operation, payload, (f"path:{payload['path']}",), content)

    def _prepare_search(self, operation: Operation, payload: JsonObject) -> Request:
        payload["path"] = self._allowed(payload["path"])
        if "files" not in payload:
            # Which files this reads is not known yet, and `path:FOLDER/*` would slip past a rule that
            # denies one of them. A call without resources meets every such rule.
            return Request(operation, payload)
        if payload["path"]:
            raise InvalidArguments("Give either `path` or `files`.")
        payload["files"] = sorted({self._file(path) for path in payload["files"]})
        return Request(operation, payload, tuple(f"path:{path}" for path in payload["files"]))

    def _allowed(self, path: str) -> str:
        path = paths.canonical(path)
        if path in self._hidden:
            raise Forbidden(f"This connector does not reach {path}.")
        return path

    def _file(self, path: str) -> str:
        if path.rpartition("/")[2] in ("", "."):
            raise InvalidArguments("Give the path of a file, not of a folder.", argument="path")
        return self._allowed(path)

    def _content(self, payload: JsonObject) -> bytes:
        text: str = payload["content"]
        try:
            is_base64 = payload["encoding"] == "base64"
            content = b64decode("".join(text.split()), validate=True) if is_base64 else text.encode()
        except ValueError:
            raise InvalidArguments(
                f"`content` is not valid {payload['encoding']}.", argument="content"
            ) from None
        if len(content) > self.settings.max_bytes:
            raise InvalidArguments(
                f"The content has {len(content)} bytes; the limit is {self.settings.max_bytes}.",
                argument="content",
            )
        return content

    async def connect(self) -> None:
        self._connected()

    async def execute(self, request: Request, context: Context) -> Result:
        reader = Reader(self._connected(), self._hidden, self.settings.max_bytes)
        match request.operation.name:
            case "file.list":
                return await reader.listing(request.payload)
            case "file.read":
                return await reader.read(request.payload)
            case "file.search":
                return await reader.search(request.payload, context.timeout / 2)
        path, approved = request.payload["path"], context.approved_preview
        if approved is not None and not (isinstance(approved, dict) and "version" in approved):
            raise changed(path)
        expected = None if approved is None else approved["version"]
        if request.operation.name == "file.write":
            return await self._write(request, expected)
        if not await self._connected().delete(path, expected):
            raise not_found(path)
        return Result({"path": path, "deleted": True})

    async def _write(self, request: Request, expected: str | None) -> Result:
        path, overwrite = request.payload["path"], request.payload["overwrite"]
        try:
            await self._connected().write(path, request.plan, expected if overwrite else ABSENT)
        except TargetChanged:
            if overwrite or expected == ABSENT:
                raise
            raise Rejected(f"The file {path} already exists.") from None
        return Result({"path": path, "size": len(request.plan)})

    async def preview(self, request: Request, context: Context) -> Json:
        if request.operation.effect == "read":
            return None
        path = request.payload["path"]
        current = await self._connected().read(path, 0, self.settings.max_bytes)
        refused = current is not None and request.payload.get("overwrite") is False
        return {
            "diff": "" if refused else await asyncio.to_thread(diff.unified, path, current, request.plan),
            "version": current.version if current else ABSENT,
        }

    async def probe(self) -> Probe:
        return await self._connected().probe()

    async def close(self) -> None:
        store, self._store = self._store, None
        if store:
            await store.close()

    def _connected(self) -> Store:
        if self._store is None:
            if bucket := self.settings.bucket():
                self._store = S3Store(*bucket, self.settings, self.host)
            else:
                self._store = LocalStore(self.host.path(self.settings.root), self._hidden)
        return self._store
