"""Signing in to Dovecot over TLS and saving a draft, against imaplib."""

import asyncio
import imaplib
import socket
import ssl
from contextlib import asynccontextmanager
from email.message import EmailMessage
from pathlib import Path

from connectors.mail.imap import encode_folder
from tests.support.contract import connected, context
from tests.support.dovecot import PASSWORD, dovecot


@asynccontextmanager
async def pair(folder: Path):
    draft = {"to": ["buyer@example.com"], "subject": "Your order", "body": "It has shipped."}
    with dovecot() as server:
        tls = ssl.create_default_context(cafile=server.certificate)

        def save():
            message = EmailMessage()
            message["To"], message["Subject"] = draft["to"][0], draft["subject"]
            message.set_content(draft["body"])
            with imaplib.IMAP4_SSL("127.0.0.1", server.port, ssl_context=tls) as imap:
                imap.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                imap.authenticate("PLAIN", lambda _: f"\0support@example.com\0{PASSWORD}".encode())
                status, _ = imap.append(f'"{encode_folder("草稿箱")}"', r"(\Draft)", "", message.as_bytes())
                assert status == "OK"

        async with connected("mail", server.settings()) as driver:
            operation = driver.operations["mail.create_draft"]

            async def through_driver():
                return await driver.execute(driver.prepare(operation, draft), context())

            async def bare_library():
                return await asyncio.to_thread(save)

            yield through_driver, bare_library
