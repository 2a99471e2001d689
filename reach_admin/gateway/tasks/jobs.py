from datetime import timedelta

import django.db
from django.contrib.sessions.backends.db import SessionStore
from django.db.models.functions import Now

from reach_admin.access.actions import signins
from reach_admin.celery import DRAIN
from reach_admin.gateway import token_store
from reach_admin.gateway.models import Process, Session, UntrustedMark
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.tasks import task
from reach_admin.jobs.actions import sweeping
from reach_admin.jobs.models import Spending


@task(DRAIN)
def drain() -> None:
    runtime = Runtime.in_background("worker")
    runtime.loop.call_soon_threadsafe(runtime.wake_worker)


@task("reach.sweep")
def sweep() -> None:
    sweeping.sweep()


@task("reach.tidy")
def tidy() -> None:
    Session.objects.filter(expires_at__lt=Now()).delete()
    UntrustedMark.objects.filter(until__lt=Now()).delete()
    Process.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
    Spending.objects.filter(started_at__lt=Now() - timedelta(days=100)).delete()
    token_store.forget_removed()
    SessionStore.clear_expired()
    signins.record_counted()
    django.db.connection.cursor().execute("SELECT reach_ledger_make_partitions()")
