import re


def test_stats_prints_a_row_for_the_connector(gateway, shop, upstream):
    made = shop(write={"risk": "high"}, resilience={"retries": 0})
    upstream.on("GET /orders/bad", 500)
    made.get(), made.get("bad"), made.refund()

    heading, row = gateway.run("stats", "--connection", made.name).stdout.splitlines()
    shown = dict(zip(*(re.split(r"  +", line.strip()) for line in (heading, row)), strict=True))
    expected = {"connector": made.name, "calls": "2", "errors": "1 (50.0%)", "breaker": "closed", "held": "1"}
    assert shown.items() >= expected.items()


def test_stats_names_an_unknown_connector(gateway):
    done = gateway.run("stats", "--connection", "nowhere", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "Error: There is no connector 'nowhere'.\n")
