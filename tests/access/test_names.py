"""What is kept under a connector's name, once the connector is removed."""

from reach_admin.gateway import token_store
from reach_admin.gateway.models import UpstreamToken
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


def test_a_removed_connectors_upstream_token_is_forgotten(gateway, shop, upstream):
    upstream.on("POST /token", {"access_token": "access-token", "refresh_token": "refresh-token"})
    auth = {
        "type": "oauth2",
        "token_url": f"{upstream.url}/token",
        "client_id": "c",
        "refresh_token": "first",
    }
    kept, removed = shop(settings={"auth": auth}), shop(settings={"auth": auth})
    assert [kept.get()["status"], removed.get()["status"]] == ["succeeded"] * 2
    gateway.admin.delete(f"connectors/{removed.name}").raise_for_status()
    token_store.forget_removed()
    stored = [UpstreamToken.objects.filter(name__startswith=one.name).count() for one in (kept, removed)]
    assert stored == [1, 0]
