from reach_admin.gateway.monitoring import health, probes, traces
from reach_admin.gateway.monitoring.notifications import outbox, sending
from reach_admin.gateway.tasks import task


@task("reach.notify")
def notify() -> None:
    outbox.route_notices()
    sending.start_turns()


@task("reach.check_health")
def check_health() -> None:
    health.assess()
    probes.start_due()
    sending.abandon_backlog()


@task("reach.export_traces")
def export_traces() -> None:
    traces.export()
