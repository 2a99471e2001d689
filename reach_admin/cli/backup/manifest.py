from pathlib import Path
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel, ValidationError

from reach_admin.errors import Invalid

FORMAT = 1
NAME, SECRETS = "manifest.json", "secret_key"


class Manifest(BaseModel):
    format: int
    made_at: str
    migrations: list[tuple[str, str]]
    tables: dict[str, list[str]]
    """Each table's columns."""
    months: list[str]
    """The ledger's partitions, as YYYY_MM."""
    sequences: dict[str, int]


def rows_of(table: str) -> str:
    return f"tables/{table}"


def read(file: Path) -> tuple[Manifest, list[str]]:
    """The manifest and the secret keys."""
    try:
        with ZipFile(file) as archive:
            manifest, secrets = Manifest.model_validate_json(archive.read(NAME)), archive.read(SECRETS)
    except BadZipFile, KeyError, ValidationError:
        raise Invalid(f"{file} is not a whole Agent-Reach backup.") from None
    if manifest.format > FORMAT:
        raise Invalid(f"{file} was written by a newer Agent-Reach. Upgrade before restoring it.")
    return manifest, secrets.decode().split()
