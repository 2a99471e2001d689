"""Linux's socket filters: small programs by which the kernel keeps or drops each packet."""

import ctypes
import socket
import struct

Instruction = tuple[int, int, int, int]

DROP: Instruction = (0x06, 0, 0, 0)
_KEEP: Instruction = (0x06, 0, 0, 0xFFFFFFFF)
_LOAD_TCP_FLAGS: Instruction = (0x30, 0, 0, 13)
_SKIP_UNLESS_SYN: Instruction = (0x45, 0, 1, 0x02)
NO_NEW_CONNECTIONS = [_LOAD_TCP_FLAGS, _SKIP_UNLESS_SYN, DROP, _KEEP]
_SO_ATTACH_FILTER = 26


def attach_filter(target: socket.socket, program: list[Instruction]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    target.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
