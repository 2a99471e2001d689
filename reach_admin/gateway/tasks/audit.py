from reach_admin.audit.proof import counting, sealing
from reach_admin.gateway.tasks import task


@task("reach.seal")
def seal() -> None:
    sealing.seal(wait=False)


@task("reach.audit_upkeep")
def upkeep() -> None:
    counting.prune()
