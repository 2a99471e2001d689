"""What a job waits for. No worker touches one that a pause holds, so its own row cannot say so."""

from collections.abc import Sequence
from uuid import UUID

from reach_admin.access.models import Agent
from reach_admin.jobs.models import Job
from reach_admin.registry.models import Connector, Installation


def cause(job: Job, connector: Connector | None, agent: Agent | None, *, writes_paused: bool) -> str | None:
    if job.state != "queued":
        return job.waiting_for
    if connector and connector.paused:
        return f"an admin to resume the connector {job.connector}"
    if connector and connector.breaker_forced:
        return f"an admin to reset the breaker of {job.connector}"
    if agent and agent.paused:
        return f"an admin to resume the agent {job.agent}"
    if writes_paused and job.effect == "write":
        return "an admin to resume all writes"
    return job.waiting_for or "a worker"


def causes(jobs: Sequence[Job]) -> dict[UUID, str | None]:
    """For those who have no snapshot of the configuration."""
    queued = [job for job in jobs if job.state == "queued"]
    connectors = Connector.objects.only("paused", "breaker_forced").in_bulk({job.connector for job in queued})
    agents = Agent.objects.only("paused").in_bulk({job.agent for job in queued})
    writes_paused = bool(queued) and Installation.objects.filter(writes_paused=True).exists()
    return {
        job.id: cause(job, connectors.get(job.connector), agents.get(job.agent), writes_paused=writes_paused)
        for job in jobs
    }
