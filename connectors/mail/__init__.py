"""Drafts in a mailbox, over IMAP. Nothing here can send mail or read any."""

from connectors.mail.driver import MailDriver

__all__ = ["MailDriver"]
