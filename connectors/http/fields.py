"""Checks shared by the settings that name a URL or a header."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field
from yarl import URL

from connectors.host import HostAccess

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

_OURS = re.compile(
    r"connection|content-length|expect|keep-alive|te|trace(parent|state)|trailer|transfer-encoding|upgrade"
    r"|accept-encoding|x-reach-.*"
)
_NOT_FOR_AGENTS = re.compile(
    r"authorization|content-(type|encoding)|cookie|forwarded|host|proxy-.*"
    r"|x-(forwarded-.*|real-ip|http-method.*|method-override|original-ur[il]|rewrite-url)"
)


def is_agents_header(name: str) -> bool:
    """Whether an argument may fill it: it does not frame, route, authenticate or attribute the request."""
    plain = name.lower().replace("_", "-")
    return bool(HEADER_NAME.fullmatch(name)) and not (
        _OURS.fullmatch(plain) or _NOT_FOR_AGENTS.fullmatch(plain)
    )


def header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError("a header's name has only letters, digits and punctuation such as - and _")
    if _OURS.fullmatch(name.lower()):
        raise ValueError(f"the gateway sets the header {name} itself")
    return name


def web_url(text: str) -> str:
    text = text.strip()
    try:
        url = URL(text)
        valid = url.scheme in ("http", "https") and url.raw_host and url.port
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s{}\\]", text):
        raise ValueError("a URL looks like https://api.example.com/v1, with no spaces or {variables}")
    if url.user or url.password:
        raise ValueError("a URL is shown to people: give the user name and password under auth")
    if url.fragment:
        raise ValueError("a URL here has no #fragment")
    return text


def access_to(url: str) -> HostAccess:
    return HostAccess("address", URL(url).raw_host or "")


HeaderName = Annotated[str, AfterValidator(header_name)]
WebUrl = Annotated[str, AfterValidator(web_url), Field(json_schema_extra={"format": "uri"})]
