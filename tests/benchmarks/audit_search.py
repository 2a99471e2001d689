"""Times each search filter and the trace page on the history in REACH_HOME. It changes nothing there.

REACH_HOME=... python -m tests.benchmarks.history 1000000 --configure
REACH_HOME=... python -m tests.benchmarks.audit_search [--runs 20] [--only TEXT]
"""

import argparse
import random
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from reach_admin.cli.installation import close_django, database, set_up_django


@contextmanager
def installation():
    """Gives a clock of the CPU seconds used by this process and its Postgres backend, which load spares."""
    with database():
        set_up_django()
        from django.db import connection

        with connection.cursor() as cursor:
            backend = Path(f"/proc/{cursor.execute('SELECT pg_backend_pid()').fetchone()[0]}/schedstat")
        try:
            yield (
                lambda: (
                    time.process_time()
                    + (int(backend.read_text().split()[0]) / 1e9 if backend.exists() else 0)
                )
            )
        finally:
            close_django()


def timed(cpu, work, *arguments):
    """Milliseconds on the wall and on the CPU, and what the work returned."""
    began, used = time.perf_counter(), cpu()
    result = work(*arguments)
    return (time.perf_counter() - began) * 1000, (cpu() - used) * 1000, result


def searches(call):
    """Filters around one real call, from the commonest to those that match nothing."""
    term = {name: value for name, _, value in (one.partition("=") for one in call.terms) if value}
    hour = {"since": call.at - timedelta(hours=1), "until": call.at}
    return {
        "no filter": {},
        "q, rare": {"q": term["resource"].partition(":")[2]},
        "q, common": {"q": "leeds"},
        "q, Chinese": {"q": "包裹破损"},
        "q, three words": {"q": "上海 damaged 499"},
        "q, common words that never meet": {"q": "leeds lyon"},
        "q, absent": {"q": "nowhere"},
        "q, a call id": {"q": str(call.id)},
        "agent": {"agent": call.agent},
        "connection": {"connection": call.connector},
        "operation": {"operation": call.operation},
        "operation, absent": {"operation": "nothing"},
        "team": {"team": call.team},
        "status, common": {"status": "succeeded"},
        "status, rare": {"status": "rejected"},
        "status, several": {"status": "failed,unknown,dead"},
        "error": {"error": "upstream_timeout"},
        "resource": {"resource": term["resource"]},
        "trace_id": {"trace_id": call.trace_id},
        "session_id": {"session_id": call.session_id},
        "approver": {"approver": "approver-7"},
        "on_behalf_of": {"on_behalf_of": term["on_behalf_of"]},
        "an hour": hour,
        "an hour, q, status": {**hour, "q": "上海", "status": "failed"},
        "agent, status, q": {"agent": call.agent, "status": "failed", "q": "退款"},
        "busiest agent, approver": {"agent": "agent-0", "approver": "approver-7"},
        "busiest agent, another's operation": {"agent": "agent-0", "operation": "get_parcel"},
        "a deep page": {"q": "leeds", "after": call.id},
    }


def sampled(count, **where):
    from reach_admin.audit.ids import first_id_at
    from reach_admin.audit.models import Call

    first, last, chance = Call.objects.first().at, Call.objects.last().at, random.Random(0)
    moments = (first + (last - first) * chance.uniform(0, 0.99) for _ in range(count))
    return [Call.objects.filter(id__gte=first_id_at(moment), **where).first() for moment in moments]


def page(view, actor, query, **parts):
    """The whole page, from the view inwards."""
    from django.test import RequestFactory
    from django_htmx.middleware import HtmxDetails

    request = RequestFactory().get("/audit", query)
    request.user, request.actor, request.htmx = actor.user, actor, HtmxDetails(request)
    response = view.__wrapped__(request, **parts)
    assert response.status_code == 200, query
    return response.content.count(b"<tr data-row")


def report(name, runs):
    def p95(column):
        return sorted(run[column] for run in runs)[round(0.95 * (len(runs) - 1))]

    print(
        f"{name:<58}{p95(0):>9.0f}{p95(1):>9.0f}{sum(run[2] for run in runs) / len(runs):>7.0f}", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--only", default="", help="the rows whose name has this text")
    options = parser.parse_args()
    with installation() as cpu:
        from reach_admin.console.audit import calls as views
        from reach_admin.people.actor import Actor
        from reach_admin.people.models import User

        def auditor(**scope):
            return Actor(
                "auditor", "person", User(username="auditor"), **{k: frozenset([v]) for k, v in scope.items()}
            )

        readers = {
            "everything": auditor(everywhere="auditor"),
            "one team": auditor(on_teams=("auditor", "team-9")),
            "one quiet connector": auditor(on_connectors=("auditor", "shop-199")),
        }
        calls = sampled(options.runs)
        page(views.search_calls, readers["everything"], {})
        print(f"{'p95 of the whole page, in ms':<58}{'wall':>9}{'CPU':>9}{'rows':>7}")
        for scope, actor in readers.items():
            for name in searches(calls[0]):
                if options.only in f"{scope}: {name}":
                    runs = [
                        timed(cpu, page, views.search_calls, actor, searches(call)[name]) for call in calls
                    ]
                    report(f"{scope}: {name}", runs)
        for name, chosen in (("any call", calls), ("a held call", sampled(options.runs, status="rejected"))):
            if options.only in f"trace page: {name}":
                shown = lambda call: page(views.call, readers["everything"], {}, call_id=call.id)  # noqa: E731
                report(f"trace page: {name}", [timed(cpu, shown, call) for call in [*chosen, *chosen]][1:])


if __name__ == "__main__":
    main()
