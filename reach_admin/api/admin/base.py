"""What every admin API view shares. Views parse, call an action and render; actions check permission."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db.models import Model as Row
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ConfigDict, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from connectors import JsonObject
from reach_admin.api.replies.base import AdminError
from reach_admin.errors import Invalid, NotAllowed
from reach_admin.gateway.ask import check_values
from reach_admin.jobs.outcomes import Failure
from reach_admin.people.actor import Actor, RoleName
from reach_admin.people.models import User
from reach_admin.registry.validation import validate

FAILURES: dict[Any, Any] = dict.fromkeys((400, 401, 403, 404, 406, 409, 413, 415, 422, 503), AdminError)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Paging(BaseModel):
    limit: int = Field(50, ge=1, le=1000)
    after: str | None = None


def documented[Handler: Callable[..., Any]](
    name: str, request: Any = None, response: Any = dict, *, query: Sequence[Any] = (), status: int = 200
) -> Callable[[Handler], Handler]:
    """`response` is the reply's model, or a mapping of statuses to replies."""
    replies = response if isinstance(response, dict) else {status: None if status == 204 else response}
    responses = FAILURES | replies
    return extend_schema(
        operation_id=name, request=request, responses=responses, parameters=query, tags=["admin"]
    )


class AdminView(APIView):
    roles: ClassVar[tuple[RoleName, ...]]
    """One of these is needed somewhere. Empty means anyone who is signed in. Every view must say."""

    @cached_property
    def actor(self) -> Actor:
        assert isinstance(self.request.user, User)
        return Actor.of(self.request.user)

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if self.roles and not self.actor.has_anywhere(*self.roles):
            raise NotAllowed(f"This needs an {' or '.join(self.roles)}.")
        _check_text([self.kwargs, request.query_params.dict()])

    def body[Parsed: BaseModel](self, model: type[Parsed]) -> Parsed:
        return validate(model, self.document() if self.request.stream else {})

    def document(self) -> JsonObject:
        """Never a default, which would replace what is stored with nothing."""
        data = self.request.data if self.request.stream else None
        if not isinstance(data, dict):
            raise Invalid("The body must be a JSON object.")
        _check_text(data)
        return data

    def query[Parsed: BaseModel](self, model: type[Parsed]) -> Parsed:
        return validate(model, self.request.query_params.dict())

    def page[Listed: Row](self, rows: QuerySet[Listed], render: Callable[[Listed], JsonObject]) -> Response:
        """By primary key, so that paging neither skips nor repeats while rows come and go."""
        paging = self.query(Paging)
        try:
            rows = rows.filter(pk__gt=paging.after) if paging.after else rows
        except ValidationError, ValueError:
            raise Invalid("`after` is not from a `next` link.") from None
        found = list(rows.order_by("pk")[: paging.limit + 1])
        more = len(found) > paging.limit
        url = replace_query_param(self.request.build_absolute_uri(), "after", found[-2].pk) if more else None
        return Response({"results": [render(row) for row in found[: paging.limit]], "next": url})


def _check_text(value: Any) -> None:
    try:
        check_values(value, room=200)
    except Failure as failure:
        raise Invalid(failure.message) from None
