import django.db

from reach_admin.gateway.flows import actions
from reach_admin.gateway.flows.stages import WAKE
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.tasks import task


@task("reach.tend_flows")
def tend_flows() -> None:
    with django.db.connection.cursor() as cursor:
        cursor.execute(WAKE, {"flow": None})
        if cursor.rowcount:
            runtime = Runtime.in_background("worker")
            runtime.loop.call_soon_threadsafe(runtime.wake_worker)
    actions.tend()
