from django.urls import path
from drf_spectacular.utils import OpenApiParameter
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from connectors import JsonObject
from reach_admin.api.admin.base import AdminView, documented
from reach_admin.audit.proof import feed
from reach_admin.people.actor import READERS


class FeedQuery(BaseModel):
    cursor: int = Field(0, ge=0)
    limit: int = Field(1000, ge=1, le=5000)
    bodies: bool = True


class FeedPage(BaseModel):
    results: list[JsonObject]
    cursor: int
    next: str | None


def _parameters(query: type[BaseModel]) -> list[OpenApiParameter]:
    schema = query.model_json_schema()
    required = schema.get("required", ())
    return [
        OpenApiParameter(name, one, required=name in required) for name, one in schema["properties"].items()
    ]


class FeedView(AdminView):
    roles = READERS

    @documented("read_feed", response=FeedPage, query=_parameters(FeedQuery))
    def get(self, request: Request) -> Response:
        """Sealed entries in order. Store `cursor`, and ask with it again: nothing is skipped or repeated."""
        query = self.query(FeedQuery)
        batch = feed.read(self.actor, query.cursor, query.limit, bodies=query.bodies)
        url = (
            replace_query_param(request.build_absolute_uri(), "cursor", batch.cursor) if batch.more else None
        )
        return Response(
            {"results": [vars(item) for item in batch.items], "cursor": batch.cursor, "next": url}
        )


urlpatterns = [path("audit/feed", FeedView.as_view())]
