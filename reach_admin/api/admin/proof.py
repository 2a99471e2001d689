from base64 import b64encode
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import path
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from connectors import JsonObject
from reach_admin.api.admin.base import AdminView, Body, documented
from reach_admin.api.admin.calls import downloads
from reach_admin.api.replies import record as replies
from reach_admin.audit.filters import Filters
from reach_admin.audit.proof import evidence, feed, findings, sealing, standing
from reach_admin.audit.proof.models import Verification
from reach_admin.audit.proof.subjects import Subject
from reach_admin.errors import Invalid
from reach_admin.gateway import erasure
from reach_admin.people.actor import READERS


class FeedQuery(BaseModel):
    cursor: int = Field(0, ge=0)
    limit: int = Field(1000, ge=1, le=5000)
    bodies: bool = True


class EvidenceQuery(BaseModel):
    call_id: UUID | None = None


class Erase(Body):
    subject: Subject
    reason: str = Field("", max_length=2000)
    dry_run: bool = False


class Acknowledge(Body):
    comment: str
    """What was found out."""


class FeedView(AdminView):
    roles = READERS

    @documented("read_feed", response=replies.Feed, query=[FeedQuery])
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


class CheckpointView(AdminView):
    roles = READERS

    @documented("get_checkpoint", response=replies.Checkpoint)
    def get(self, request: Request) -> Response:
        """The latest signed checkpoint, and the keys that check it, the current one first."""
        sealing.checkpoint()
        now = standing.standing(self.actor)
        return Response(
            {name: getattr(now, name) for name in ("origin", "size", "checkpoint", "public_keys")}
        )


class InclusionView(AdminView):
    roles = READERS

    @documented("prove_inclusion", response=replies.Proof)
    def get(self, request: Request, position: int) -> Response:
        return _proof(*standing.inclusion(self.actor, position))


class ConsistencyView(AdminView):
    roles = READERS

    @documented("prove_consistency", response=replies.Proof)
    def get(self, request: Request, size: int) -> Response:
        """The proof that the latest checkpoint extends the one of that size."""
        return _proof(*standing.consistency(self.actor, size))


def _proof(checkpoint: str, hashes: list[bytes]) -> Response:
    return Response({"checkpoint": checkpoint, "proof": [b64encode(one).decode() for one in hashes]})


class VerificationView(AdminView):
    roles = READERS

    @documented("get_verification", response=replies.Verification)
    def get(self, request: Request) -> Response:
        now = standing.standing(self.actor)
        return Response(
            {
                "latest": _verification(now.verification),
                "unacknowledged": _verification(now.last_failure),
                "verifying": now.verifying,
                "deliveries": list(map(vars, now.deliveries)),
            }
        )

    @documented("request_verification", response=replies.VerificationAsked, status=202)
    def post(self, request: Request) -> Response:
        standing.request_verification(self.actor)
        return Response({"verifying": True}, 202)


class AcknowledgeView(AdminView):
    roles = ("auditor",)

    @documented("acknowledge_verification", Acknowledge, replies.Verified)
    def post(self, request: Request, run: int) -> Response:
        """Accept a failed verification's findings. Later ones fail only for other damage."""
        return Response(_verification(findings.acknowledge(self.actor, run, self.body(Acknowledge).comment)))


def _verification(row: Verification | None) -> JsonObject | None:
    if row is None:
        return None
    counts = ("seconds", "entries", "erased", "archived", "acknowledged")
    fields = ("id", "ok", "finished_at", *counts, "problem", "entry_id", "acknowledged_by")
    return {name: getattr(row, name) for name in fields} | {
        "problems": [one["problem"] for one in row.findings]
    }


class EvidenceView(AdminView):
    roles = READERS

    @documented("get_evidence", response=downloads("jsonl"), query=[EvidenceQuery, Filters])
    def get(self, request: Request) -> StreamingHttpResponse:
        """For one call, or the calls that match the filters. `audit verify-evidence` checks it offline."""
        call_id, filters = self.query(EvidenceQuery).call_id, Filters.parse(request.query_params)
        if bool(call_id) == bool(filters.given()):
            raise Invalid("Give either `call_id` or a search's filters.")
        return evidence.download(
            evidence.of_call(self.actor, call_id) if call_id else evidence.of_search(self.actor, filters)
        )


class EraseView(AdminView):
    roles = ("admin",)

    @documented("erase", Erase, replies.Erased)
    def post(self, request: Request) -> Response:
        """Erases a subject's arguments and results for good, in every copy. Facts and proofs stay."""
        asked = self.body(Erase)
        return Response(vars(erasure.erase(self.actor, asked.subject, asked.reason, dry_run=asked.dry_run)))


urlpatterns = [
    path("audit/feed", FeedView.as_view()),
    path("audit/checkpoint", CheckpointView.as_view()),
    path("audit/inclusion/<int:position>", InclusionView.as_view()),
    path("audit/consistency/<int:size>", ConsistencyView.as_view()),
    path("audit/verification", VerificationView.as_view()),
    path("audit/verification/<int:run>/acknowledge", AcknowledgeView.as_view()),
    path("audit/evidence", EvidenceView.as_view()),
    path("audit/erase", EraseView.as_view()),
]
