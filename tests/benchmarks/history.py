"""Fills the installation in REACH_HOME with a synthetic history: valid, searchable, sealed and counted.

python -m tests.benchmarks.history 1000000 [--days 30] [--connectors 200] [--agents 1000] [--configure]
"""

import argparse
import gc
import random
import secrets
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate

import orjson

from reach_admin.audit import terms
from reach_admin.audit.entries import Entry, encode
from reach_admin.cli.installation import opened

BATCH = 20_000
NOUNS = ["order", "invoice", "ticket", "customer", "parcel"]
READS, WRITES = ["get", "track", "check"], ["refund", "update"]
HELD_ABOVE = 450
NOTES = [
    *("damaged in transit", "wrong size delivered", "customer changed their mind", "charged twice"),
    *("包裹破损，客户要求退款", "商品与描述不符", "重复扣款", "物流延误超过七天"),
]
CITIES = ["Leeds", "Lyon", "Porto", "Austin", "Osaka", "上海", "深圳", "成都"]
FAILURES = [
    *[("failed", "upstream_error"), ("failed", "upstream_timeout"), ("failed", "upstream_rejected")],
    *[("denied", "forbidden"), ("denied", "rate_limited"), ("invalid", "invalid_arguments")],
]
LEDGER = ("at", "call", "event", "actor", "status", "team", "owner", "connector")
INDEXED = (
    "status",
    "error",
    "team",
    "owner",
    "agent",
    "connector",
    "operation",
    "effect",
    "trace",
    "session",
)


def configuration(connectors=200, agents=1000, url="http://127.0.0.1:9"):
    """The connectors, of 25 operations each, and the agents that the history names."""
    fields = {"id": "string", "city": "string", "amount": "number", "note": "string"}
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in fields.items()}}
    operations = {
        f"{verb}_{noun}": {
            "description": f"{verb.title()} one {noun}.",
            "binding": {"method": "GET" if verb in READS else "POST", "path": f"/{noun}s/{{id}}/{verb}"},
            "input": {**schema, "required": ["id"]},
            "resource": f"{noun}:{{id}}",
            **({"effect": "read"} if verb in READS else {"effect": "write", "risk": "low"}),
        }
        for verb in READS + WRITES
        for noun in NOUNS
    }

    def rules(connector):
        return [
            {"allow": f"{connector}.*"},
            {"hold": f"{connector}.refund_*", "when": f"payload.amount > {HELD_ABOVE}"},
        ]

    shop = {"kind": "http", "settings": {"url": url}, "operations": operations}
    return {
        "connectors": {f"shop-{n}": {**shop, "team": _team(n)} for n in range(connectors)},
        "agents": {
            f"agent-{n}": {
                "team": _team(n % connectors),
                "on_behalf_of": ["customer-*"],
                "rules": rules(f"shop-{n % connectors}"),
            }
            for n in range(agents)
        },
    }


def fill(calls, *, days=30, connectors=200, agents=1000, until=None, seed=0, progress=None):
    """Adds calls spread evenly over the days before `until`. Django must be set up."""
    from django.db import connection, transaction

    until = until or datetime.now(UTC) - timedelta(minutes=10)
    since, maker = until - timedelta(days=days), _Maker(connectors, agents, seed)
    _make_partitions(connection, since, until)
    step = (until - since) / max(calls, 1)
    for done in range(0, calls, BATCH):
        gc.disable()  # Scanning a batch's many small objects again and again would take a third of the time.
        try:
            made = [maker.call(since + step * n) for n in range(done, min(calls, done + BATCH))]
            with transaction.atomic():
                _store(made)
        finally:
            gc.enable()
        if progress:
            progress(done + len(made))
    with connection.cursor() as cursor:
        cursor.execute("SELECT gin_clean_pending_list('reach_call_terms')")
        cursor.execute("ANALYZE reach_ledger, reach_ledger_body, reach_call, reach_leaf, reach_rollup")


def _team(connector):
    return f"team-{connector % 10}"


class _Maker:
    """Sessions of a few calls. A few agents make most calls; a tenth are writes, and 4% go wrong."""

    def __init__(self, connectors, agents, seed):
        self.random = random.Random(seed)
        self.connectors, self.agents = connectors, range(agents)
        self.weights = list(accumulate(1 / (n + 1) for n in self.agents))
        self.session = None

    def call(self, at):
        chance = self.random.random
        if not self.session or chance() < 0.2:
            self._begin_session()
        writes = chance() < 0.1
        verbs = WRITES if writes else READS
        operation = f"{verbs[int(chance() * len(verbs))]}_{self.noun}"
        digits = f"{int(at.timestamp() * 1000):012x}7{secrets.token_hex(10)[:19]}"
        call = f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-8{digits[17:20]}-{digits[20:]}"
        facts = {
            **self.session,
            "call": call,
            "operation": operation,
            "effect": "write" if writes else "read",
        }
        payload = {"id": self.subject, "city": CITIES[int(chance() * len(CITIES))]}
        if writes:
            payload |= {"amount": int(chance() * 500) + 1, "note": NOTES[int(chance() * len(NOTES))]}
        resource = f"{self.noun}:{self.subject}"
        body = {"payload": payload, "resources": [resource], "on_behalf_of": self.person}
        words = terms.words([*map(str, payload.values()), resource])
        words += [terms.exact("resource", resource), terms.exact("on_behalf_of", self.person)]
        return self._entries(at, facts, body, words), words

    def _begin_session(self):
        [agent] = self.random.choices(self.agents, cum_weights=self.weights)
        connector, number = agent % self.connectors, self.random.randrange
        self.noun, self.subject = NOUNS[(agent + number(2)) % len(NOUNS)], str(number(1, 1_000_000))
        self.person = f"customer-{number(50_000)}"
        self.session = {
            "trace": secrets.token_hex(16),
            "via": "rest",
            "address": f"10.0.{agent // 250}.{agent % 250 + 1}",
            "config": 1,
            "team": _team(connector),
            "agent": f"agent-{agent}",
            "session": f"task-{number(16**8):08x}",
            "key_prefix": f"ark_{agent:08}",
            "owner": _team(connector),
            "connector": f"shop-{connector}",
            "verdict": "allow",
            "rules": [f"agent agent-{agent} #1: allow shop-{connector}.*"],
            "actor_kind": "agent",
        }

    def _entries(self, at, facts, asked, words):
        chance, agent, entries = self.random.random, facts["agent"], []
        ms = round(self.random.lognormvariate(3, 0.8), 2)
        status, error = FAILURES[int(chance() * len(FAILURES))] if chance() < 0.04 else ("succeeded", None)

        def add(event, status, body, actor=agent, **more):
            entries.append(Entry(event, actor, {"at": at, **facts, "status": status, **more}, body))

        if error == "forbidden":
            facts |= {"verdict": "deny", "rules": []}
        if facts["effect"] == "write" and status in ("succeeded", "failed"):
            if facts["operation"].startswith("refund") and asked["payload"]["amount"] > HELD_ABOVE:
                facts["verdict"], approver = "hold", f"approver-{int(chance() * 20)}"
                add("call.held", "pending_approval", asked, ms=1.2)
                words.append(terms.exact("approver", approver))
                at, asked = at + timedelta(seconds=5 + chance() * 500), {}
                if chance() < 0.1:
                    add(
                        "approval.rejected",
                        "rejected",
                        {"comment": "No."},
                        approver,
                        actor_kind="person",
                        error="rejected",
                    )
                    return entries
                add("approval.granted", "queued", {"comment": "Checked."}, approver, actor_kind="person")
            add("call.intent", "running", asked, ms=0.4)
            at, asked = at + timedelta(milliseconds=ms), {}
        if error:
            answer = {
                "error": {"type": error, "message": "It went wrong.", "retryable": False, "details": {}}
            }
        else:
            answer = {
                "result": {
                    "id": self.subject,
                    "state": "shipped",
                    "total": ms,
                    "items": [{"sku": "A-100", "count": 2}],
                }
            }
        tokens = {"tokens_before": 900, "tokens_after": 200} if not error and chance() < 0.1 else {}
        stages = {"validate": 0.06, "execute": ms}
        add("call.finished", status, {**asked, **answer}, error=error, ms=ms, stages=stages, **tokens)
        return entries


def _make_partitions(connection, since, until):
    month = since.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    with connection.cursor() as cursor:
        while month < until:
            name, following = f"reach_ledger_{month:%Y_%m}", (month + timedelta(days=32)).replace(day=1)
            if cursor.execute("SELECT to_regclass(%s)", [name]).fetchone() == (None,):
                bounds = "FOR VALUES FROM (%s) TO (%s)"
                cursor.execute(f"CREATE TABLE {name} PARTITION OF reach_ledger {bounds}", [month, following])
                cursor.execute("SELECT reach_ledger_protect(%s)", [name])
            month = following


def _store(calls):
    """What `reach_record` and a sealer would do, but by COPY and without reading anything back."""
    from reach_admin.audit.proof import bulk, sealing
    from reach_admin.audit.proof.models import Log
    from reach_admin.audit.proof.vouching import Voucher

    log, writer = Log.objects.select_for_update().get(), secrets.token_hex(8)
    rows = [
        encode(entry, writer, n) for n, entry in enumerate((e for entries, _ in calls for e in entries), 1)
    ]
    facts = [orjson.loads(row["facts"]) for row in rows]
    [(ids,)] = bulk.fetch(
        "SELECT ARRAY(SELECT nextval('reach_ledger_id') FROM generate_series(1, %s))", len(rows)
    )
    tables = {
        "reach_ledger (id, at, call_id, event, actor, status, team, owner, connector, facts, mac)": (
            (one, *map(fact.get, LEDGER), row["facts"], "\\x" + row["mac"])
            for one, fact, row in zip(ids, facts, rows, strict=True)
        ),
        "reach_ledger_body (entry_id, text)": zip(ids, (row["body"] for row in rows), strict=True),
        "reach_call (id, at, status, error, team, owner, agent, connector, operation, effect,"
        " trace_id, session_id, ms, terms)": (
            (
                last["call"],
                entries[0].facts["at"],
                *map(last.get, INDEXED),
                last.get("ms"),
                f"{{{','.join(words)}}}",
            )
            for entries, words in calls
            for last in [entries[-1].facts]
        ),
    }
    with bulk.cursor() as cursor:
        cursor.execute("SET LOCAL synchronous_commit = off")
        cursor.execute("SET LOCAL gin_pending_list_limit = '32MB'")
        cursor.execute("SET LOCAL work_mem = '128MB'")
        for table, values in tables.items():
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        # Rows that this transaction wrote are the only ones in the queue that carry its id.
        mine = "entry_id >= %s AND xmin = pg_current_xact_id()::xid"
        cursor.execute(f"DELETE FROM reach_unsealed WHERE {mine}", [ids[0]])
    stored = [row["facts"].encode() for row in rows]
    sealing.append(log, list(zip(ids, stored, facts, strict=True)), Voucher())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("calls", type=int)
    for name, default in (("days", 30), ("connectors", 200), ("agents", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--configure", action="store_true", help="also register the connectors and agents")
    options, began = vars(parser.parse_args()), time.monotonic()

    def progress(done):
        print(f"{done:,} calls in {time.monotonic() - began:.0f} s", file=sys.stderr)

    with opened() as actor:
        if options.pop("configure"):
            from reach_admin.config.actions import apply

            apply(actor, configuration(options["connectors"], options["agents"]))
        fill(**options, progress=progress)


if __name__ == "__main__":
    main()
