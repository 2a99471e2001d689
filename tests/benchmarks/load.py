"""Load from wrk on loopback, with every reply checked, and the nginx upstream that all gateways share."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.servers import free_port, program, serving

MARK = "A-2042-BENCH"
ORDER = {
    "id": 42,
    "reference": MARK,
    "status": "shipped",
    "currency": "USD",
    "total": 212.4,
    "buyer": {"id": 311, "account": "wholesale-311", "contact": "buyer-311@example.com"},
    "lines": [
        {"sku": "LAMP-07", "title": "Desk lamp", "count": 2, "unit_price": 64.2},
        {"sku": "CHAIR-12", "title": "Folding chair", "count": 1, "unit_price": 84.0},
    ],
    "delivery": {"carrier": "parcel", "tracking_no": "TRK000042", "country": "US"},
    "placed_at": "2026-11-20T08:30:00Z",
}

# `UNIQUE` in the body or a header becomes a text that no other request has.
_SCRIPT = """
local threads, sent = {}, 0
good, bad = 0, 0
function setup(thread) table.insert(threads, thread) end
function init(args)
  body, expected, run = args[1], args[2], args[3]
  wrk.method, wrk.body = "POST", body
  for i = 4, #args, 2 do wrk.headers[args[i]] = args[i + 1] end
  fixed = wrk.format()
end
function request()
  if not fixed:find("UNIQUE", 1, true) then return fixed end
  sent = sent + 1
  return (fixed:gsub("UNIQUE......", run .. string.format("%06d", sent)))
end
function response(status, headers, reply)
  if status < 300 and reply:find(expected, 1, true) then good = good + 1 else bad = bad + 1 end
end
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"good": %d, "bad": %d, "seconds": %f, "p50": %f, "p99": %f, "worst": %f}',
    threads[1]:get("good"), threads[1]:get("bad")
      + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3))
end
"""
UNIQUE = "UNIQUE......"


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    headers: dict
    body: dict
    expected: str = MARK


@dataclass(frozen=True)
class Run:
    good: int
    bad: int
    seconds: float
    p50: float
    p99: float
    worst: float

    @property
    def rate(self):
        return self.good / self.seconds


def load(folder, target, connections, seconds):
    script = Path(folder, "check.lua")
    script.write_text(_SCRIPT)
    headers = [
        part for pair in {"Content-Type": "application/json", **target.headers}.items() for part in pair
    ]
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{script}"]
    given = [json.dumps(target.body), target.expected, secrets.token_hex(3), *headers]
    output = subprocess.run(
        [program("wrk"), *options, target.url, "--", *given], capture_output=True, check=True
    )
    run = Run(**json.loads(output.stdout.splitlines()[-1]))
    assert run.good and not run.bad, f"{target.name}: {run.bad} wrong replies beside {run.good} right ones"
    return run


@contextmanager
def nginx_upstream(folder):
    port, folder = free_port(), Path(folder)
    temporary = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid;
        events {{ worker_connections 8192; }}
        http {{
            access_log off; keepalive_requests 10000000; default_type application/json; {temporary}
            server {{ listen 127.0.0.1:{port}; location / {{ return 200 '{json.dumps(ORDER)}'; }} }}
        }}""")
    with serving([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], port, folder / "nginx.log"):
        yield f"http://127.0.0.1:{port}"
