from tests.support.crash import CrashTest


def test_killing_processes_under_writes_loses_and_repeats_nothing(own_gateway):
    test = CrashTest(own_gateway.start(), writes=600, kills=3, seed=7)
    assert test.run() == {"unrecorded": 0, "applied twice": 0, "lost": 0, "left running": 0, "misreported": 0}
    assert set(test.killed) == {"web", "worker", "postgres"}
    assert len(test.bank.applied) > 500
    own_gateway.run("audit", "verify")
