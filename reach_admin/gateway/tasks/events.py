from django.db.models.functions import Now

from reach_admin.gateway.events import pushing
from reach_admin.gateway.models import Event, ResultPage
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.tasks import task


@task("reach.push_events")
def push_events() -> None:
    pushing.push(Runtime.in_background("worker").watcher.snapshot)


@task("reach.forget")
def forget() -> None:
    ResultPage.objects.filter(expires_at__lt=Now()).delete()
    Event.objects.filter(expires_at__lt=Now(), sealed__isnull=False).update(sealed=None)
