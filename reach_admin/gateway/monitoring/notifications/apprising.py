"""Email and chat, through Apprise in a short-lived process.

Apprise opens its own sockets and files. In a process of its own every one of them can be put to the egress
guard, a hung service can be cut off, and its many plugins stay out of the worker's memory.
"""

import json
import logging
import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from connectors import DriverError, Forbidden, Host, Interrupted, Misconfigured, Rejected

TIMEOUT = 45
COMMAND = [sys.executable, "-P", "-m", __name__]
# No secret of the gateway's, and no proxy, behind which the guard could not see the address.
_INHERITED = ("PATH", "PYTHONPATH", "HOME", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


def send(url: str, host: Host, messages: Sequence[tuple[str, str]]) -> tuple[int, DriverError | None]:
    """Titles and bodies, in order. Returns how many arrived, and why the next did not."""
    private = [str(path.resolve()) for path in host.private_paths]
    asked = json.dumps({"url": url, "local": host.local, "private": private, "messages": messages}).encode()
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    error: DriverError = Interrupted("Apprise stopped unexpectedly.")
    try:
        said = subprocess.run(
            COMMAND, input=asked, env=environment, capture_output=True, timeout=TIMEOUT
        ).stdout
    except subprocess.TimeoutExpired as late:
        said, error = late.stdout or b"", Interrupted(f"The service did not answer within {TIMEOUT} s.")
    answers = [json.loads(line) for line in said.splitlines()]
    if answers and answers[-1]:
        error = Rejected(answers[-1])
    arrived = answers.count(None)
    return arrived, None if arrived == len(messages) else error


class _Guard:
    """An audit hook, so it sees the address that is really dialled, after any redirect or lookup."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.refusal: Forbidden | None = None

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1] is not None:
                self._check_address(arguments[1])
            elif event == "open" and not isinstance(arguments[0], int):
                self._check_file(Path(os.fsdecode(arguments[0])).resolve())
        except Forbidden as refusal:
            self.refusal = refusal
            raise

    def _check_address(self, address: Any) -> None:
        if not isinstance(address, tuple):
            raise Forbidden("A channel cannot use a local socket.")
        for *_, resolved in socket.getaddrinfo(address[0] or None, None):
            self._host.check_address(str(resolved[0]))

    def _check_file(self, path: Path) -> None:
        # Some services take a template or a key from a file that the URL names.
        if any(map(path.is_relative_to, (*self._host.private_paths, Path("/proc")))):
            raise Forbidden("A channel cannot read the gateway's own data.")


def _notify(url: str, title: str, body: str) -> None:
    import apprise

    asset = apprise.AppriseAsset(
        app_id="Agent-Reach",
        app_desc="Agent-Reach",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        interpret_emojis=False,
    )
    service = apprise.Apprise(asset=asset)
    if not service.add(url):
        raise Misconfigured(
            "Apprise does not accept this URL. Check it against Apprise's page for the service."
        )
    result = service.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    if not result:
        # Apprise's own words can quote the URL, so only a status is taken from them.
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        cause = f"answered HTTP {status[1]}" if status else "could not be reached, or refused the message"
        raise Rejected(f"The service {cause}.")


def main() -> None:
    """Prints a line for each message: null if it arrived, or else the cause, which ends the run."""
    asked = json.load(sys.stdin)
    answers, sys.stdout = sys.stdout, sys.stderr
    logging.lastResort = None
    with suppress(OSError):
        os.nice(5)
    guard = _Guard(Host(asked["local"], tuple(map(Path, asked["private"]))))
    sys.addaudithook(guard)
    try:
        for title, body in asked["messages"]:
            _notify(asked["url"], title, body)
            print("null", file=answers, flush=True)
    except DriverError as error:
        print(json.dumps((guard.refusal or error).message), file=answers, flush=True)


if __name__ == "__main__":
    main()
