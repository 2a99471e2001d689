"""Held calls, unknown writes and dead letters."""

from typing import Literal
from uuid import UUID

from django.urls import path
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject
from reach_admin.api.admin.base import AdminView, Body, Paging, documented
from reach_admin.api.replies import jobs as replies
from reach_admin.api.replies.base import Page
from reach_admin.gateway import approving
from reach_admin.jobs import review
from reach_admin.jobs.actions import deciding, settling
from reach_admin.jobs.actions.common import visible_job
from reach_admin.jobs.models import Job, Jobs


class Commented(Body):
    comment: str = ""


class Approve(Commented):
    digest: str
    """Of the request as it was read."""
    payload: JsonObject | None = None
    """Edited arguments, in full."""


class Reject(Commented):
    digest: str | None = None
    """Accepted, so that one body serves both decisions. A rejection stands whatever has changed."""


class Seen(Body):
    call_id: UUID
    digest: str = ""


class DecideMany(Commented):
    decision: Literal["approve", "reject"]
    calls: list[Seen] = Field(min_length=1)


class Settle(Commented):
    applied: bool


class JobView(AdminView):
    # Someone with no role can still be asked to confirm a call that is made for them.
    roles = ()

    def shown(self, job: Job) -> Response:
        return Response(_brief(review.heading(self.actor, job)))

    def listed(self, jobs: Jobs) -> Response:
        response = self.page(jobs, lambda job: {"job": job})
        found = [row["job"] for row in response.data["results"]]
        response.data["results"] = list(map(_brief, review.headings(self.actor, found)))
        return response


def _brief(heading: JsonObject) -> JsonObject:
    """Arguments may be a mebibyte each, so they are only in a call's details."""
    return {name: value for name, value in heading.items() if name != "payload"}


class ApprovalsView(JobView):
    @documented("list_approvals", response=Page[replies.JobHeading], query=[Paging])
    def get(self, request: Request) -> Response:
        """The calls that wait for approval, oldest first."""
        return self.listed(Job.objects.visible_to(self.actor).pending())

    @documented("decide_approvals", DecideMany, replies.Decisions)
    def post(self, request: Request) -> Response:
        """Approve or reject several. Each is decided on its own."""
        body = self.body(DecideMany)
        calls, approved = [(one.call_id, one.digest) for one in body.calls], body.decision == "approve"
        return Response(
            {"results": approving.decide_many(self.actor, calls, approved=approved, comment=body.comment)}
        )


class ApprovalView(JobView):
    @documented("get_approval", response=replies.JobDetails)
    def get(self, request: Request, call_id: UUID) -> Response:
        """A held call with its arguments, preview and digest."""
        return Response(review.details(self.actor, visible_job(self.actor, call_id)))


class ApproveView(JobView):
    @documented("approve", Approve, replies.JobHeading)
    def post(self, request: Request, call_id: UUID) -> Response:
        body = self.body(Approve)
        return self.shown(approving.approve(self.actor, call_id, body.digest, body.comment, body.payload))


class RejectView(JobView):
    @documented("reject", Reject, replies.JobHeading)
    def post(self, request: Request, call_id: UUID) -> Response:
        return self.shown(deciding.reject(self.actor, call_id, self.body(Reject).comment))


class AttentionView(JobView):
    @documented("list_attention", response=Page[replies.JobHeading], query=[Paging])
    def get(self, request: Request) -> Response:
        """Unknown writes and dead letters, oldest first."""
        return self.listed(Job.objects.visible_to(self.actor).needing_attention())


class AttentionItemView(JobView):
    @documented("get_attention", response=replies.JobDetails)
    def get(self, request: Request, call_id: UUID) -> Response:
        return Response(review.details(self.actor, visible_job(self.actor, call_id)))


class SettleView(JobView):
    @documented("settle", Settle, replies.JobHeading)
    def post(self, request: Request, call_id: UUID) -> Response:
        """Say whether an unknown write was applied."""
        body = self.body(Settle)
        return self.shown(settling.settle(self.actor, call_id, applied=body.applied, comment=body.comment))


class RetryView(JobView):
    @documented("retry", Commented, replies.JobHeading)
    def post(self, request: Request, call_id: UUID) -> Response:
        """Send an unknown write or a dead letter again."""
        return self.shown(settling.retry(self.actor, call_id, self.body(Commented).comment))


class DiscardView(JobView):
    @documented("discard", Commented, replies.JobHeading)
    def post(self, request: Request, call_id: UUID) -> Response:
        """Give up on a dead letter."""
        return self.shown(settling.discard(self.actor, call_id, self.body(Commented).comment))


urlpatterns = [
    path("approvals", ApprovalsView.as_view()),
    path("approvals/<uuid:call_id>", ApprovalView.as_view()),
    path("approvals/<uuid:call_id>/approve", ApproveView.as_view()),
    path("approvals/<uuid:call_id>/reject", RejectView.as_view()),
    path("attention", AttentionView.as_view()),
    path("attention/<uuid:call_id>", AttentionItemView.as_view()),
    path("attention/<uuid:call_id>/settle", SettleView.as_view()),
    path("attention/<uuid:call_id>/retry", RetryView.as_view()),
    path("attention/<uuid:call_id>/discard", DiscardView.as_view()),
]
