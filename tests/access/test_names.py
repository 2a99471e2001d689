"""Records are kept under a connector's name, and outlive the connector."""

from tests.support.gateway import unique
from tests.support.orders import orders


def test_another_team_cannot_take_a_removed_connectors_name_and_with_it_the_records(gateway, shop):
    ours, theirs = unique("team"), unique("team")
    made = shop(team=ours, agent={"team": ours})
    made.get()
    owner, stranger = gateway.person("admin", team=ours), gateway.person("admin", team=theirs)
    owner.delete(f"connectors/{made.name}").raise_for_status()

    taken = stranger.put(f"connectors/{made.name}", **orders("http://192.0.2.1", team=theirs))
    stranger.put(f"people/{stranger.name}/roles", role="auditor", connector=made.name)
    assert stranger.get("calls", connection=made.name).json()["results"] == []
    assert taken.status_code == 409
    owner.put(f"connectors/{made.name}", **orders("http://192.0.2.1", team=ours)).raise_for_status()
