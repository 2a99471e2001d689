"""The shapes of replies, for the OpenAPI document. Nothing is built from them: tests hold views to them."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Page[Item: Reply](Reply):
    results: list[Item]
    next: str | None
    """The address of the next page."""

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return f"{params[0].__name__}Page"


class Cause(Reply):
    type: str
    message: str


class PlacedProblem(Reply):
    place: list[str | int]
    """The names and indexes that lead to it in what was sent."""
    cause: str


class AdminCause(Cause):
    problems: list[PlacedProblem]


class AdminError(Reply):
    error: AdminCause
