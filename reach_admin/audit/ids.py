"""Call ids are UUIDs of version 7: they sort by time, so an id also serves as a cursor and a time bound."""

import os
import time
from datetime import datetime
from uuid import UUID


def new_call_id() -> str:
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    clock, random = f"{milliseconds:012x}", os.urandom(8).hex()
    fraction, variant = nanoseconds * 4096 // 1_000_000, "89ab"[ord(random[0]) & 3]
    return f"{clock[:8]}-{clock[8:]}-7{fraction:03x}-{variant}{random[1:4]}-{random[4:]}"


def first_id_at(moment: datetime) -> UUID:
    return UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)
