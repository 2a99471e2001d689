"""How a declared operation maps onto a request."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from connectors.base import Model
from connectors.http.fields import CONTROL_CHARACTER, HeaderName

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"]
Place = Literal["path", "query", "header", "cookie", "body", "whole_body"]
Style = Literal[
    "form", "simple", "label", "matrix", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject",
    "json", "file",
]  # fmt: skip
Encoding = Literal["json", "form", "multipart", "text", "binary", "xml", "graphql"]

_IN_QUERY = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json")
STYLES: dict[Place, tuple[Style, ...]] = {
    "path": ("simple", "label", "matrix", "json"),
    "query": _IN_QUERY,  # type: ignore[dict-item]
    "header": ("simple", "json"),
    "cookie": ("form", "json"),
    "body": (*_IN_QUERY, "file"),  # type: ignore[dict-item]
    "whole_body": ("form",),
}
"""The styles that each place takes, its default first."""


class Argument(Model):
    to: Place | None = None
    """Where the value goes: `body` is one field of the body, `whole_body` all of it."""
    name: str | None = Field(None, min_length=1)
    """The upstream's name for it, if that differs."""
    style: Style | None = None
    """How lists and objects are written, as in OpenAPI. `json` sends JSON text, `file` a multipart file."""
    explode: bool | None = None
    """Whether each item is written on its own. By default only the `form` style does so."""
    content_type: str | None = Field(None, pattern=r"^[ -~]+$")
    """The media type of a multipart part."""
    slashes: Literal["refuse", "encode", "keep"] = "refuse"
    """What to do with a / in a path argument. Many servers read even an encoded one as a separator."""


class Binding(Model):
    method: Annotated[Method, BeforeValidator(lambda text: text.upper() if isinstance(text, str) else text)]
    """The HTTP method."""
    path: str
    """Relative to the connector's URL, with arguments in braces: `/orders/{order_id}`."""
    server: str | None = None
    """One of the connector's `servers`, if the operation is not under its URL."""
    arguments: dict[str, Argument] = {}
    """Where arguments go, and under what names. Others go in the body, or the query for GET and DELETE."""
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    """Fixed headers, such as SOAPAction. They are shown to people, so they hold no secrets."""
    encoding: Encoding = "json"
    """How the body is written."""
    content_type: str | None = Field(None, pattern=r"^[ -~]+$")
    """The body's media type, if it is not the encoding's usual one."""
    template: str | None = None
    """An XML body with `{argument}` placeholders, or a GraphQL document with `$argument` variables."""
    reply_names: dict[str, str] = {}
    """New names for fields of the reply, by their dotted path: `{items.cust_no: customer_id}`."""

    @field_validator("path")
    @classmethod
    def _relative(cls, path: str) -> str:
        if not path.startswith("/") or "#" in path or "\\" in path or CONTROL_CHARACTER.search(path):
            raise ValueError(
                "a path starts with / and is relative to the connector's URL: /orders/{order_id}"
            )
        if {".", ".."} & set(path.partition("?")[0].lower().replace("%2e", ".").split("/")):
            raise ValueError("a path has no . or .. segments")
        return path

    @model_validator(mode="after")
    def _template_fits(self) -> Self:
        if (self.template is None) == (self.encoding in ("xml", "graphql")):
            raise ValueError("a template goes with the encoding xml or graphql, and each of those needs one")
        if self.encoding != "json" and self.method in ("GET", "HEAD"):
            raise ValueError(f"a {self.method} request cannot have a body in the encoding {self.encoding}")
        return self
