"""What surrounds every page: the places that a person may go, the count of approvals, and banners."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from reach_admin.console.pages import Request, page
from reach_admin.gateway.models import Process
from reach_admin.jobs.models import Job, Jobs, Vote
from reach_admin.people.actor import READERS, Actor, RoleName
from reach_admin.registry.models import Installation

MOST_COUNTED = 999
# Anyone may be asked to confirm a call that is made for them, and everyone has an account.
_PLACES: dict[str, tuple[RoleName, ...]] = {
    "overview": READERS,
    "connectors": READERS,
    "agents": READERS,
    "approvals": (),
    "audit": READERS,
    "settings": (),
}


class Place(NamedTuple):
    name: str
    url: str
    current: bool


def waiting_for(actor: Actor) -> Jobs:
    voted = Vote.objects.filter(job=OuterRef("id"), round=OuterRef("round"), person=actor.name)
    return Job.objects.pending().decidable_by(actor).filter(~Exists(voted))


def capped_count(jobs: Jobs) -> str:
    """Empty for none. Counting stops early, so that a long queue slows no page."""
    count = jobs.values("id")[: MOST_COUNTED + 1].count()
    return f"{MOST_COUNTED}+" if count > MOST_COUNTED else str(count or "")


@dataclass
class Frame:
    actor: Actor
    path: str

    @cached_property
    def places(self) -> list[Place]:
        urls = {
            name: reverse(name)
            for name, roles in _PLACES.items()
            if not roles or self.actor.has_anywhere(*roles)
        }
        return [Place(name, url, self.path.startswith(url)) for name, url in urls.items()]

    @cached_property
    def waiting(self) -> str:
        return capped_count(waiting_for(self.actor))

    def no_worker(self) -> bool:
        return not Process.objects.alive().filter(role="worker").exists()

    def writes_paused(self) -> bool:
        return Installation.objects.filter(writes_paused=True).exists()


@page()
def status(request: Request) -> HttpResponse:
    return render(request, "partials/status.html", {"frame": Frame(request.actor, request.path)})
