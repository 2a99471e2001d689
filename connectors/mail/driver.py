import asyncio
import base64
import ssl
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from connectors import (
    Builtin,
    Context,
    CredentialRefused,
    Driver,
    Host,
    InvalidArguments,
    Json,
    JsonObject,
    Operation,
    Probe,
    Request,
    Result,
    Unreachable,
)
from connectors.mail.imap import Account, Mailbox, signed_in
from connectors.mail.message import RECIPIENT_FIELDS, canonical_address, compose
from connectors.mail.settings import MailSettings
from connectors.transport import default_tls

# Servers allow one user about ten connections, and the mailbox's owner needs some too.
_CONNECTIONS = 4
_MAX_TEXT = 1_000_000


def _addresses(description: str) -> JsonObject:
    return {
        "description": f"{description} Bare addresses such as name@example.com, without display names.",
        "anyOf": [{"type": "array", "items": {"type": "string"}, "maxItems": 100}, {"type": "string"}],
    }


_CREATE_DRAFT = Builtin(
    description=(
        "Save an email as a draft, for a person to review and send. It is never sent by this call. "
        "Returns the draft's id."
    ),
    effect="write",
    risk="low",
    summary="Draft an email: {subject}",
    input={
        "type": "object",
        "properties": {
            "to": _addresses("Recipients. Leave out if they are not known yet."),
            "cc": _addresses("Recipients of a copy."),
            "bcc": _addresses("Recipients of a blind copy."),
            "subject": {"type": "string", "maxLength": 900, "description": "The subject, on one line."},
            "body": {"type": "string", "maxLength": _MAX_TEXT, "description": "The message as plain text."},
            "html": {"type": "string", "maxLength": _MAX_TEXT, "description": "The same message as HTML."},
            "in_reply_to": {
                "type": "string",
                "pattern": "^<[!-;=?-~]{3,900}>$",
                "description": "The Message-ID of the email that this answers, with its angle brackets.",
            },
        },
        "required": ["subject", "body"],
        "additionalProperties": False,
    },
)


class MailDriver(Driver[MailSettings]):
    title = "Mail drafts (IMAP)"
    settings_model = MailSettings
    builtins = {"mail.create_draft": _CREATE_DRAFT}

    def __init__(self, settings: MailSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        self._threads: ThreadPoolExecutor | None = None
        self._tls: ssl.SSLContext | None = None
        self._calls = 0

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        for field in ("subject", "in_reply_to"):
            text = payload.get(field, "")
            if text and text.splitlines() != [text]:
                raise InvalidArguments(f"'{field}' must be one line.", argument=field)
        draft = payload | {field: _recipients(field, payload.get(field)) for field in RECIPIENT_FIELDS}
        everyone = {address for field in RECIPIENT_FIELDS for address in draft[field]}
        return Request(operation, draft, tuple(f"recipient:{address}" for address in sorted(everyone)))

    def describe(self, request: Request) -> Json:
        return {"draft": {"from": self.settings.from_address, **request.payload}}

    async def connect(self) -> None:
        self._tls = self.settings.tls.context(self.host) if self.settings.tls else default_tls()
        # Threads of its own, so that a slow mail server cannot hold up the loop's name lookups.
        self._threads = self._threads or ThreadPoolExecutor(_CONNECTIONS, "mail")

    async def execute(self, request: Request, context: Context) -> Result:
        sender = self.settings.from_address
        # From the call's id, so that a person can search the mailbox for a draft whose outcome is unknown.
        message_id = f"<{context.call_id}@{sender.rpartition('@')[2] if sender else 'agent-reach.invalid'}>"

        def save(mailbox: Mailbox) -> JsonObject:
            folder = mailbox.drafts_folder()
            message = compose(request.payload, message_id, sender, self.settings.sender_name)
            return {"id": message_id, "uid": mailbox.save_draft(folder, message), "folder": folder}

        return Result(await self._in_mailbox(save, context.timeout))

    async def probe(self) -> Probe:
        try:
            folder = await self._in_mailbox(Mailbox.drafts_folder, 20)
        except CredentialRefused as error:
            return Probe(error.message, "refused")
        warnings = ("The password travels unencrypted.",) if self.settings.security == "none" else ()
        return Probe(f"Signed in. Drafts go to the folder {folder}.", "accepted", warnings)

    def hidden_texts(self) -> list[str]:
        password = self.settings.password.reveal(self.host)
        return [
            *super().hidden_texts(),
            base64.b64encode(f"\0{self.settings.username}\0{password}".encode()).decode(),
        ]

    def pool(self) -> tuple[int, int]:
        return min(self._calls, _CONNECTIONS), _CONNECTIONS

    async def close(self) -> None:
        threads, self._threads = self._threads, None
        if threads:
            threads.shutdown(wait=False)

    async def _in_mailbox[T](self, work: Callable[[Mailbox], T], timeout: float) -> T:
        """A connection for each call: one that is kept goes stale, and hides whether a draft was saved."""
        started, settings = time.monotonic(), self.settings
        addresses = await self.host.resolve(settings.host, settings.imap_port)
        if not (self._threads and self._tls):
            raise Unreachable("The mail connector is closed.")
        account = Account(settings, addresses, settings.password.reveal(self.host), self._tls)

        def run() -> T:
            with signed_in(account, started + timeout * 0.75, started + timeout) as mailbox:
                return work(mailbox)

        self._calls += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(run))
        finally:
            self._calls -= 1


def _recipients(field: str, given: str | list[str] | None) -> list[str]:
    texts = [given] if isinstance(given, str) else given or []
    try:
        return list(dict.fromkeys(canonical_address(text) for text in texts if text.strip()))
    except ValueError as error:
        raise InvalidArguments(f"In '{field}', {error}. Give several as a list.", argument=field) from None
