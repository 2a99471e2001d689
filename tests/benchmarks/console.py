"""Times every console page on the installation in REACH_HOME, which must be a throwaway one.

python -m tests.benchmarks.history 1000000 --configure
python -m tests.benchmarks.console [--waiting 100000] [--runs 20] [--only PATTERN]

Pages go through all of Django's middleware in this process. CPU is Python's and Postgres's together.
"""

import argparse
import gc
import re
import sys
import time
from collections import defaultdict
from datetime import timedelta
from statistics import median, quantiles
from uuid import uuid4

import psutil

from reach_admin.cli.installation import opened

LIMIT_MS = 200
# A download, a redirect, and the steps of changing one's second factors, which read a row or two.
NO_PAGE = re.compile("configuration/export|^$|account/(second-factor|confirm|app|codes|passkeys)")
PEOPLE = {"everything": None, "one-team": "team-3"}
VARIANTS = [
    *(f"/overview{part}?range={span}" for part in ("", "/agents", "/tools") for span in ("7d", "30d")),
    "/overview?connection=shop-3",
    "/overview?agent=agent-3",
    "/overview?agent=agent-3&range=30d",
    "/overview/connectors?range=30d",
    "/audit/unused/agent-0",
    "/audit?status=failed,unknown,dead",
    "/agents/agent-3/check?call=shop-3.get_order",
    "/approvals?for=anyone",
    "/approvals?agent=nobody",
    *(
        f"/{page}?q={sought}"
        for page in ("find", "audit")
        for sought in ("shop-3", "refund", "上海", "nothing")
    ),
]


def add_waiting_jobs(count):
    """Nine in ten are held and the rest queued, spread over the first connectors and their agents."""
    from django.utils import timezone

    from reach_admin import keyring
    from reach_admin.audit.ids import new_call_id
    from reach_admin.jobs.models import Job

    now, payload = timezone.now(), {"id": "10086", "amount": 480, "note": "damaged in transit"}
    shown = {"summary": "Refund 480 on order 10086", "payload": payload}
    shared = {
        **dict.fromkeys(("joinable", "approved", "recoverable", "callback"), False),
        "created_at": now,
        "updated_at": now,
        "expires_at": now + timedelta(days=365),
        "digest": "0" * 64,
        "operation": "refund_order",
        "effect": "write",
        "round": 1,
        "attempts": 0,
        "locks": [],
        "sealed_request": keyring.encrypt({"payload": payload, "reason": "It arrived broken."}),
        "sealed_review": keyring.encrypt({**shown, "redacted": shown, "preview": payload}),
    }

    def job(number):
        team, connector = f"team-{number % 10}", f"shop-{number % 200}"
        deciders = ["everywhere", f"team:{team}", f"connector:{connector}"]
        return Job(
            **shared,
            id=new_call_id(),
            trace_id=uuid4(),
            state="pending_approval" if number // 200 % 10 < 9 else "queued",
            team=team,
            owner=team,
            connector=connector,
            agent=f"agent-{number % 1000}",
            deciders=deciders,
            waiting_for=f"approval by 1 of the approvers of {connector}",
            requirements=[{"who": f"approvers of {connector}", "deciders": deciders, "quorum": 1}],
        )

    for first in range(Job.objects.count(), count, 5000):
        Job.objects.bulk_create(map(job, range(first, min(count, first + 5000))))


def samples(actor):
    """Values for the parts of routes, by how the route begins. What the history lacks is made here."""
    from reach_admin.access.actions.providers import save_provider
    from reach_admin.audit.models import Call, LedgerEntry
    from reach_admin.config.actions import save_item
    from reach_admin.gateway.replay import replay
    from reach_admin.gateway.trying import try_call
    from reach_admin.jobs.models import Job

    call = Call.objects.filter(connector="shop-3", purpose=None, status="succeeded").latest("id")
    job = Job.objects.pending().filter(connector="shop-3").first()
    save_item(actor, "roles", "sample", {"team": "team-3", "rules": [{"allow": "shop-3.*"}]})
    provider = {
        "issuer": "http://127.0.0.1:9",
        "client_id": "a",
        "client_secret": "b",
        "groups": [{"group": "c"}],
    }
    save_provider(actor, "sample", provider)
    # The history is older than its agents, so none of it can be replayed.
    simulated = {"connection": "shop-3", "operation": "refund_order", "payload": {"id": "1"}, "dry_run": True}
    replayed = replay(actor, try_call(actor, simulated, "agent-3").meta["call_id"]).replay.call
    change = LedgerEntry.objects.filter(call_id=None, connector="shop-3").earliest("id")
    return {
        "agents/-/roles": {"name": "sample"},
        "agents": {"name": "agent-3"},
        "approvals": {"call_id": job.id if job else call.id},
        "audit/replays": {"call_id": replayed.id},
        "audit": {"call_id": call.id, "entry_id": change.id, "name": "agent-3"},
        "connectors": {"name": "shop-3", "operation": "get_order", "kind": "http"},
        "settings/providers": {"name": "sample"},
        "settings": {"name": "one-team", "section": "sessions"},
        "": {},
    }


def addresses(actor):
    from tests.support.routes import guarded_routes

    known = samples(actor)
    for route in guarded_routes():
        if not (route.is_api or NO_PAGE.search(route.pattern)):
            parts = next(parts for start, parts in known.items() if route.pattern.startswith(start))
            yield route.url(defaultdict(lambda: 0, parts))
    yield from VARIANTS


def signed_in(actor, name, team):
    from django.test import Client

    from reach_admin.access.actions import people
    from reach_admin.people.models import ROLES, User

    if not User.objects.filter(username=name).exists():
        people.create_person(actor, name, None)
        for role in ROLES:
            people.set_role(actor, name, role, team=team)
    client = Client()
    client.force_login(User.objects.get(username=name))
    return client


def measure(client, url, runs):
    from django.db import connection

    statements, walls = [], []
    with connection.execute_wrapper(lambda run, *query: statements.append(query) or run(*query)):
        reply = client.get(url)
    if reply.status_code != 200:
        return None
    postmaster = psutil.Process(connection.connection.info.backend_pid).parent()

    def cpu_seconds():
        # The pool replaces connections, and a backend that has ended counts among the postmaster's children.
        every = (one.info for one in psutil.process_iter(["ppid", "cpu_times"]))
        running = sum(sum(one["cpu_times"][:2]) for one in every if one["ppid"] == postmaster.pid)
        return time.process_time() + running + sum(postmaster.cpu_times()[2:4])

    spent = cpu_seconds()
    for _ in range(runs):
        began = time.perf_counter()
        client.get(url)
        walls.append((time.perf_counter() - began) * 1000)
    cpu = (cpu_seconds() - spent) * 1000 / runs
    return median(walls), quantiles(walls, n=20, method="inclusive")[-1], cpu, len(statements)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--waiting", type=int, default=100_000, help="jobs to have waiting")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--only", default="", help="a regular expression for addresses")
    options, slow, unopened = parser.parse_args(), 0, []
    gc.set_threshold(20_000, 20, 20)  # As the gateway runs.
    with opened() as actor:
        from django.db import connection

        add_waiting_jobs(options.waiting)
        connection.cursor().execute("VACUUM ANALYZE reach_job")
        clients = {name: signed_in(actor, name, team) for name, team in PEOPLE.items()}
        print(f"{'p50 ms':>7} {'p95 ms':>7} {'CPU ms':>7} {'queries':>7}  {'role over':<11} page")
        for url in filter(re.compile(options.only).search, addresses(actor)):
            if (status := clients["everything"].get(url).status_code) not in (200, 405):
                unopened.append(f"{url} ({status})")
            for name, client in clients.items():
                if figures := measure(client, url, options.runs):
                    print(*(f"{one:7.0f}" for one in figures), f" {name:<11}", url, flush=True)
                    slow += figures[1] > LIMIT_MS
    if unopened:
        sys.exit(f"These pages did not open, and need a sample: {', '.join(unopened)}")
    sys.exit(f"{slow} pages took over {LIMIT_MS} ms at p95." if slow else 0)


if __name__ == "__main__":
    main()
