import os
from collections.abc import Iterator
from contextlib import contextmanager

from reach_admin import home, keyring
from reach_admin.durable import write_durably
from reach_admin.errors import Conflict


def secrets_in_use() -> list[str]:
    file = keyring.secret_file()
    return (
        os.environ.get("REACH_SECRET_KEY") or (file.read_text("utf-8-sig") if file.exists() else "")
    ).split()


@contextmanager
def adopting(secrets: list[str]) -> Iterator[None]:
    """Adds a backup's keys to the data folder's, unless the block fails. No key there is ever dropped."""
    home.refuse_root_in_anothers_folder()
    known, file = secrets_in_use(), keyring.secret_file()
    if keyring.is_from_environment():
        if not set(secrets) <= set(known):
            raise Conflict(
                "REACH_SECRET_KEY lacks this backup's keys. Unset it to restore them to the data folder."
            )
        yield
        return
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _store([*known, *secrets])
    try:
        yield
    except BaseException:
        _store(known or secrets)
        raise


def _store(secrets: list[str]) -> None:
    write_durably(
        keyring.secret_file(), [f"{one}\n".encode() for one in dict.fromkeys(secrets)], replace=True
    )
