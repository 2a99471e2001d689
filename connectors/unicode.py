"""Unicode normalisation in linear time."""

import re
import unicodedata
from typing import Literal

_LONGEST_RUN = 64
# Whatever is, or decomposes to, a combining mark is among these.
_RUN = re.compile(rf"((?:[^\w\0-\x7f]|[\uff9e\uff9f]){{{_LONGEST_RUN}}})")


def normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Python sorts a run of combining marks in quadratic time. No language has long runs, so they are cut."""
    if len(text) <= _LONGEST_RUN or text.isascii():
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, piece) for piece in _RUN.split(text))
