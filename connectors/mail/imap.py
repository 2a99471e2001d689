"""One signed-in IMAP connection. Everything here blocks, and so runs in a thread."""

import base64
import imaplib
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from connectors import (
    CredentialRefused,
    DriverError,
    Interrupted,
    Misconfigured,
    Rejected,
    Throttled,
    Unreachable,
)
from connectors.mail.settings import MailSettings

_MAX_REPLY_BYTES = 10 * 2**20
_LISTED = re.compile(rb'\((?P<flags>[^)]*)\) (?:NIL|"(?:\\.|[^"\\])*") (?P<name>.*)')
_USUAL_NAMES = ("drafts", "inbox.drafts", "inbox/drafts", "draft", "草稿箱", "草稿")


@dataclass(frozen=True)
class Account:
    settings: MailSettings
    addresses: list[str]
    """Already passed by the egress guard."""
    password: str
    tls: ssl.SSLContext


class Mailbox(imaplib.IMAP4):
    def __init__(self, account: Account, send_by: float, deadline: float) -> None:
        """Both times are on the monotonic clock. Until `send_by`, giving up means that nothing was saved."""
        self._account = account
        self._give_up_at = send_by
        self._deadline = deadline
        self._received = 0
        super().__init__(account.settings.host, account.settings.imap_port)

    def sign_in(self) -> None:
        settings, password = self._account.settings, self._account.password
        if settings.security == "starttls":
            if "STARTTLS" not in self.capabilities:
                raise Misconfigured("The mail server does not offer STARTTLS, so no password was sent.")
            self.starttls(self._account.tls)
        try:
            if "AUTH=PLAIN" in self.capabilities:
                self.authenticate("PLAIN", lambda _: f"\0{settings.username}\0{password}".encode())
            elif "LOGINDISABLED" in self.capabilities:
                raise Misconfigured("The mail server takes no password on this connection. Use tls.")
            elif password.isascii() and password.isprintable() and settings.username.isascii():
                self.login(_quoted(settings.username), password)
            else:
                raise Misconfigured("This mail server takes only ASCII usernames and passwords.")
        except self.abort:
            raise
        except self.error as error:
            if "[UNAVAILABLE]" in str(error) or "[LIMIT]" in str(error):
                raise Throttled(f"The mail server cannot take a sign-in now: {error}") from None
            raise CredentialRefused(f"The mail server refused the username or password: {error}") from None

    def drafts_folder(self) -> str:
        folders = dict(self._folders())
        if wanted := self._account.settings.folder:
            if wanted not in folders:
                raise Misconfigured(f"The mailbox has no folder named {wanted}.")
            return wanted
        marked = [name for name, flags in folders.items() if b"\\drafts" in flags]
        named = [name for name in folders if name.lower() in _USUAL_NAMES]
        if not marked + named:
            raise Misconfigured("The mailbox has no drafts folder. Name one in the connector's settings.")
        return (marked + named)[0]

    def save_draft(self, folder: str, message: bytes) -> int | None:
        """Returns the draft's UID, if the server tells it."""
        self._patience()
        self._give_up_at = self._deadline
        try:
            status, [answer, *_] = self.append(_quoted(encode_folder(folder)), r"(\Draft \Seen)", "", message)
        except OSError, self.abort:
            raise Interrupted("The connection to the mail server broke while the draft was saved.") from None
        except self.error as error:
            raise Rejected(f"The mail server refused the draft: {error}") from None
        text = (answer or b"").decode(errors="replace")
        if status != "OK":
            raise Rejected(f"The mail server refused the draft: {text}")
        found = re.search(r"\[APPENDUID \d+ (\d+)\]", text)
        return int(found[1]) if found else None

    def leave(self) -> None:
        # Without waiting for the answer, which could only delay a result that is already known.
        with suppress(OSError):
            self.sock.setblocking(False)
            self.send(b"Z LOGOUT\r\n")
        with suppress(OSError):
            self.shutdown()

    def read(self, size: int) -> bytes:
        self._count(size)
        return super().read(size)

    def readline(self) -> bytes:
        self.sock.settimeout(self._patience())
        line = super().readline()
        self._count(len(line))
        return line

    def _create_socket(self, timeout: float | None) -> socket.socket:
        *others, last = self._account.addresses
        for address in others:
            with suppress(OSError):
                return self._dial(address, self._patience() / len(self._account.addresses))
        return self._dial(last, self._patience())

    def _dial(self, address: str, seconds: float) -> socket.socket:
        plain = socket.create_connection((address, self.port), seconds)
        # imaplib ends a message with a write of two bytes, which would wait 40 ms for an ACK.
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._account.settings.security == "tls":
            return self._account.tls.wrap_socket(plain, server_hostname=self.host)
        return plain

    def _patience(self) -> float:
        if (seconds := self._give_up_at - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    def _count(self, size: int) -> None:
        self._received += size
        if self._received > _MAX_REPLY_BYTES:
            raise self.abort("its replies are larger than 10 MiB")

    def _folders(self) -> Iterator[tuple[str, list[bytes]]]:
        status, entries = self.list()
        if status != "OK":
            raise Rejected("The mail server refused to list the mailbox's folders.")
        for entry in entries:
            line, literal = entry if isinstance(entry, tuple) else (entry or b"", None)
            if listed := _LISTED.match(line):
                name = literal or re.sub(rb'^"|"$|\\(.)', rb"\1", listed["name"])
                if b"\\noselect" not in (flags := listed["flags"].lower().split()):
                    yield decode_folder(name.decode(errors="replace")), flags


@contextmanager
def signed_in(account: Account, send_by: float, deadline: float) -> Iterator[Mailbox]:
    try:
        mailbox = Mailbox(account, send_by, deadline)
        try:
            mailbox.sign_in()
            yield mailbox
        finally:
            mailbox.leave()
    except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
        raise _not_saved(error) from None


def encode_folder(name: str) -> str:
    """IMAP's modified UTF-7, for which Python has no codec."""

    def shifted(run: re.Match[str]) -> str:
        return f"&{base64.b64encode(run[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", shifted, name.replace("&", "&-"))


def decode_folder(name: str) -> str:
    def unshifted(run: re.Match[str]) -> str:
        return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace") if run[1] else "&"

    return re.sub(r"&([A-Za-z0-9+,]*)-", unshifted, name)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _not_saved(error: Exception) -> DriverError:
    if isinstance(error, ssl.SSLError):
        return Unreachable(
            "The TLS handshake with the mail server failed, or its certificate is not trusted."
        )
    if isinstance(error, OSError):
        return Unreachable("The mail server did not accept a connection, or did not answer in time.")
    return Unreachable(f"The mail server broke off: {error}")
