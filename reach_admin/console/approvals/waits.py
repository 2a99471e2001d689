from collections.abc import Sequence
from uuid import UUID

from reach_admin.access.models import Agent
from reach_admin.jobs.models import Job
from reach_admin.registry.models import Connector, Installation


def causes(jobs: Sequence[Job]) -> dict[UUID, str]:
    """What each job waits for. No worker touches one that is paused, so its own row cannot say so."""
    waits = {job.id: job.waiting_for or "a worker" for job in jobs}
    if not (queued := [job for job in jobs if job.state == "queued"]):
        return waits
    agents = set(Agent.objects.filter(paused=True).values_list("name", flat=True))
    connectors = set(Connector.objects.filter(paused=True).values_list("name", flat=True))
    broken = set(Connector.objects.filter(breaker_forced=True).values_list("name", flat=True))
    writes_paused = Installation.objects.filter(writes_paused=True).exists()
    for job in queued:
        if job.connector in connectors:
            waits[job.id] = f"an admin to resume the connector {job.connector}"
        elif job.connector in broken:
            waits[job.id] = f"an admin to reset the breaker of {job.connector}"
        elif job.agent in agents:
            waits[job.id] = f"an admin to resume the agent {job.agent}"
        elif writes_paused and job.effect == "write":
            waits[job.id] = "an admin to resume all writes"
    return waits
