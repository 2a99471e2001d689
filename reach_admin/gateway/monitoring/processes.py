"""What the live processes report of each connector, added up."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from reach_admin.gateway.models import Process

BREAKER_STATES = ("closed", "half_open", "open")


@dataclass
class Load:
    breaker: str = "closed"
    """The worst in any process."""
    in_flight: int = 0
    pool_in_use: int = 0
    pool_size: int = 0


def reports() -> tuple[defaultdict[str, Load], Counter[str]]:
    """Each connector's load, and how many processes of each role are alive."""
    loads, roles = defaultdict[str, Load](Load), Counter[str]()
    for role, connectors in Process.objects.alive().values_list("role", "connectors"):
        roles[role] += 1
        for name, report in connectors.items():
            load, (in_use, size) = loads[name], report["pool"] or (0, 0)
            load.breaker = max(load.breaker, report["breaker"], key=BREAKER_STATES.index)
            load.in_flight += report["in_flight"]
            load.pool_in_use += in_use
            load.pool_size += size
    return loads, roles
