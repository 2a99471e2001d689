"""A draft as the bytes of a message."""

import re
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

import idna

from connectors import JsonObject

RECIPIENT_FIELDS = ("to", "cc", "bcc")

# No quoted strings, comments or routes: each would be a second spelling of one mailbox.
_ATOM = r"[A-Za-z0-9#$&'*+/=^_`{|}~-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(\.{_ATOM})*")
_POLICY = SMTP.clone(cte_type="7bit")


def canonical_address(text: str) -> str:
    """One bare address in lower case, with its domain in ASCII; or ValueError."""
    local, _, domain = text.strip().rpartition("@")
    problem = f"{text!r} is not one bare address such as name@example.com"
    if len(local) > 64 or not _LOCAL_PART.fullmatch(local):
        raise ValueError(problem)
    try:
        return f"{local.lower()}@{idna.encode(domain, uts46=True).decode().removesuffix('.')}"
    except UnicodeError:
        raise ValueError(problem) from None


def compose(draft: JsonObject, message_id: str, sender: str | None, sender_name: str | None) -> bytes:
    """The draft's addresses must be canonical, and its `in_reply_to` a message id."""
    # Headers are encoded here because EmailMessage first decodes what looks like an encoded word, and
    # some versions then write the line breaks that it held.
    headers = {"Date": formatdate(usegmt=True), "Message-ID": message_id}
    if sender:
        headers["From"] = f"{_encoded(sender_name, 'From')}\r\n <{sender}>" if sender_name else sender
    for field in RECIPIENT_FIELDS:
        if draft[field]:
            headers[field.title()] = ",\r\n ".join(draft[field])
    subject = draft["subject"]
    plain = re.fullmatch(r"[ -~]{0,69}", subject) and "=?" not in subject and subject == subject.strip()
    headers["Subject"] = subject if plain else _encoded(subject, "Subject")
    if "in_reply_to" in draft:
        headers["In-Reply-To"] = headers["References"] = draft["in_reply_to"]

    content = EmailMessage(_POLICY)
    content.set_content(draft["body"])
    if "html" in draft:
        content.add_alternative(draft["html"], subtype="html")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode() + content.as_bytes()


def _encoded(text: str, header: str) -> str:
    return Header(text, "utf-8", header_name=header).encode(linesep="\r\n")
