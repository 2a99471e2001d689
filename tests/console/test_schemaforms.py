import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.http.settings import HttpSettings
from connectors.kinds import driver_class, kinds
from reach_admin.access.specs import AgentSpec
from reach_admin.console.schemaforms import SchemaForm, schema_of
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import Actor
from reach_admin.people.models import User
from reach_admin.registry.actions.installation import save_settings
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Installation
from reach_admin.registry.specs import OperationSpec
from reach_admin.registry.validation import validate
from tests.support.forms import fields, posted

HTTP = schema_of(HttpSettings)
STORED = {
    "url": "https://orders.example",
    "auth": {"type": "bearer", "token": {"stored": True}},
    "headers": {"X-Shop": "主店", "X-Key": {"stored": True}, "X-Region": {"env": "REGION"}},
    "allowed_paths": [],
    "tls": {"ca": {"file": "/etc/ca.pem"}},
    "proxy": None,
}


def submitted(schema, initial=None, changes=None, **options):
    return SchemaForm(schema, initial, posted(SchemaForm(schema, initial, **options), changes), **options)


def test_a_blank_form_saves_nothing():
    models = [driver_class(kind).settings_model for kind in kinds()]
    for model in [*models, InstallationSpec, AgentSpec, OperationSpec]:
        assert not any(submitted(schema_of(model)).document().values()), model


def test_an_untouched_form_gives_back_its_document_with_its_secrets_kept():
    assert submitted(HTTP, STORED).document() == STORED


def test_secrets_are_replaced_moved_and_removed():
    changes = {
        "f.auth.bearer.token": " new-token\r\n",
        "f.headers": ["1", "2", "new"],
        "f.headers.2.value.source": "file",
        "f.headers.new.key": "X-Quiet",
        "f.headers.new.value": "hush",
        "f.headers.new.value.source": "secret",
        "f.tls.ca.source": "none",
    }
    document = submitted(HTTP, STORED, changes).document()
    assert document["auth"] == {"type": "bearer", "token": "new-token"}
    assert document["headers"] == {
        "X-Key": {"stored": True},
        "X-Region": {"file": "REGION"},
        "X-Quiet": {"secret": "hush"},
    }
    assert "tls" not in document


def test_a_refused_form_marks_the_field_and_keeps_a_typed_secret_without_showing_it():
    form = submitted(HTTP, STORED, {"f.auth": "oauth2", "f.auth.oauth2.client_secret": "typed-secret"})
    with pytest.raises(Invalid) as refusal:
        validate(HttpSettings, {"url": "https://x", "auth": form.document()["auth"]}, "settings")
    form.refuse(refusal.value, "settings")
    assert form.errors == {
        f"f.auth.oauth2.{name}": ["This is required"] for name in ("token_url", "client_id")
    }
    assert "typed-secret" not in str(form)
    again = SchemaForm(HTTP, STORED, posted(form)).document()
    assert again["auth"] == {"type": "oauth2", "client_secret": "typed-secret"}


def test_a_problem_finds_its_row_after_others_are_removed():
    initial = {"rules": [{"allow": "a.*"}, {"allow": "b.*"}]}
    form = submitted(schema_of(AgentSpec), initial, {"f.rules": ["1"], "f.rules.1.networks": "nonsense"})
    with pytest.raises(Invalid) as refusal:
        validate(AgentSpec, form.document())
    form.refuse(refusal.value)
    assert list(form.errors) == ["f.rules.1.networks"]


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT, lambda inner: st.lists(inner, max_size=2)
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    TEXT,
    st.lists(TEXT, max_size=3),
    st.dictionaries(st.from_regex(r"[a-z.]{1,3}", fullmatch=True), JSON, max_size=3),
)
def test_whatever_is_not_touched_is_not_changed(description, tags, payload):
    initial = {"description": description, "tags": tags, "preview": {"operation": "x", "payload": payload}}
    changed = submitted(schema_of(OperationSpec), initial, {"f.summary": "Mine"}).document()
    assert changed == {**initial, "summary": "Mine"}


def test_a_stale_first_save_of_the_settings_names_its_cause(gateway, web):
    client, path = web(gateway.admin), "/settings/edit/sessions"
    revision = int(fields(client.get(path).text)["revision"][0])
    with transaction.atomic():
        Installation.objects.update(revision=revision + 1)
        with pytest.raises(Conflict, match="Someone else has changed the settings"):
            save_settings(
                Actor.of(User.objects.get(username=gateway.admin.name)), {}, prune=False, revision=0
            )
        transaction.set_rollback(True)
    late = client.post(
        path, data=fields(client.get(path).text, {"revision": str(revision + 1), "f.sessions.ttl": "77"})
    )
    assert (late.status_code, "Someone else has changed" in late.text, 'value="77"' in late.text) == (
        409,
        True,
        True,
    )
