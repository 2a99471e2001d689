"""The generic operations, as a model sees them."""

from connectors import Builtin, JsonObject
from connectors.inputs import arguments


def _field(kind: str, description: str, **more: object) -> JsonObject:
    return {"type": kind, "description": description, **more}


_FILE = _field("string", "The file's path from the root folder, such as `reports/2026.csv`.")
_FOLDER = _field("string", "A folder's path from the root folder; empty for the root itself.", default="")
_PATTERN = _field("string", "Only names that match, such as `*.csv`. Case is ignored.", maxLength=256)
_AFTER = _field("string", "The `next` of the previous reply, to go on from there.", maxLength=1025)

BUILTINS = {
    "file.list": Builtin(
        "List files and folders in order of path. If `next` is not null there may be more.",
        "read",
        arguments(
            {},
            path=_FOLDER,
            recursive=_field("boolean", "List the files in every folder below instead.", default=False),
            pattern=_PATTERN,
            limit=_field("integer", "The most entries to return.", minimum=1, maximum=1000, default=200),
            after=_AFTER,
        ),
    ),
    "file.read": Builtin(
        "Read a file as text, or as base64 if it is not UTF-8. If `next` is not null, pass it as `offset`.",
        "read",
        arguments(
            {"path": _FILE},
            offset=_field("integer", "The byte to start at.", minimum=0, maximum=2**53, default=0),
            limit=_field("integer", "The most bytes to return.", minimum=4, maximum=2**53, default=100_000),
        ),
    ),
    "file.search": Builtin(
        "Find the lines that hold some text, in a folder and all below it or in the files that you name. "
        "If searching a folder is denied, get paths from file.list and name them in `files`. "
        "If `next` is not null there may be more.",
        "read",
        arguments(
            {
                "query": _field(
                    "string", "Plain text within one line; case is ignored.", minLength=1, maxLength=200
                )
            },
            path=_FOLDER,
            files=_field(
                "array",
                "Search these files, each by its path from the root folder, instead of a folder.",
                items={"type": "string"},
                minItems=1,
                maxItems=200,
            ),
            pattern=_PATTERN,
            after=_AFTER,
        ),
    ),
    "file.write": Builtin(
        "Create a file, with any folders that it needs, or replace all of its content.",
        "write",
        arguments(
            {"path": _FILE, "content": _field("string", "The whole new content.")},
            encoding=_field("string", "How `content` is written.", enum=["utf-8", "base64"], default="utf-8"),
            overwrite=_field("boolean", "If false, fail when the file already exists.", default=True),
        ),
        summary="Write {path}",
    ),
    "file.delete": Builtin(
        "Delete one file. Folders cannot be deleted.",
        "write",
        arguments({"path": _FILE}),
        tags=("delete",),
        summary="Delete {path}",
    ),
}
