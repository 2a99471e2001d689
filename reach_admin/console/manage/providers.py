"""Single sign-on."""

from collections import Counter

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from connectors import JsonObject
from reach_admin.access.actions import providers
from reach_admin.access.actions.directory import Grant
from reach_admin.console.pages import Request, go, page, show
from reach_admin.console.schemaforms import schema_of, tuned
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.people.actor import READERS
from reach_admin.people.models import Identity, Provider, Team
from reach_admin.people.specs import ProviderSpec
from reach_admin.registry.models import Connector


class NewProvider(ProviderSpec, providers.ProviderName):
    pass


def _schema(model: type[ProviderSpec]) -> JsonObject:
    basic = ["name", "label", "issuer", "client_id", "client_secret", "groups"]
    return tuned(
        schema_of(model),
        {
            "": {
                "x-basic": [name for name in basic if name in model.model_fields],
                "x-more": "Scopes and claims",
            },
            "issuer": {"x-placeholder": "https://login.example.com"},
            "client_id": {"title": "Client ID"},
            "groups": {"x-add": "Add a group", "x-open": True},
            "groups.*.team": {"x-suggestions": list(Team.objects.values_list("name", flat=True))},
            "groups.*.connector": {"x-suggestions": list(Connector.objects.values_list("name", flat=True))},
        },
    )


def _redirect_url(request: Request, name: str) -> str:
    return request.build_absolute_uri(reverse("openid_connect_callback", args=[name]))


@page(*READERS)
def listing(request: Request) -> HttpResponse:
    request.actor.require(*READERS)
    accounts = Counter(Identity.objects.values_list("issuer", flat=True))
    rows = [
        (
            row,
            accounts[row.issuer],
            [(one.group, one.role and Grant(one.role, one.team, one.connector)) for one in row.spec().groups],
            _redirect_url(request, row.name),
        )
        for row in Provider.objects.all()
    ]
    return show(request, "manage/providers.html", {"rows": rows})


@page("admin")
def edit(request: Request, name: str | None = None) -> HttpResponse:
    request.actor.require("admin")
    row = providers.provider_named(name) if name else Provider(definition={})
    editor = Editor(request, _schema(ProviderSpec if name else NewProvider), row.definition, row.revision)

    def save(document: JsonObject, revision: int) -> None:
        providers.save_provider(request.actor, name or document.pop("name", ""), document, revision=revision)

    if editor.saved(save):
        messages.success(request, "The provider is saved.")
        return go(request, "providers")
    context = {"editor": editor, "row": row, "redirect_url": _redirect_url(request, name or "NAME")}
    return show(request, "manage/provider.html", context, status=editor.status)


@page("admin")
@require_POST
def delete(request: Request, name: str) -> HttpResponse:
    providers.delete_provider(request.actor, name)
    messages.success(request, f"The provider {name} is removed.")
    return go(request, "providers")
