import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile


def write_durably(path: Path, pieces: Iterable[bytes], *, replace: bool = False, mode: int = 0o600) -> None:
    """The file appears whole and safely on disk, or not at all. Raises FileExistsError unless `replace`."""
    with NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete=False) as draft:
        try:
            draft.writelines(pieces)
            draft.flush()
            os.fchmod(draft.fileno(), mode)
            os.fsync(draft.fileno())
            (os.replace if replace else os.link)(draft.name, path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
