from typing import Any

from django import forms

from reach_admin.access.actions.directory import Grant
from reach_admin.console.signin.forms import ActionForm
from reach_admin.people.actor import Actor
from reach_admin.people.models import Team
from reach_admin.people.specs import DAY
from reach_admin.registry.models import Connector

EVERYWHERE = "installation"
_ROLES = [
    ("approver", "Approver: decides held calls"),
    ("auditor", "Auditor: reads configuration and calls"),
    ("admin", "Admin: manages connectors, agents and people"),
]


class RoleForm(ActionForm):
    name = forms.CharField(max_length=150, help_text="The name that they sign in with.")
    role = forms.ChoiceField(choices=_ROLES)
    scope = forms.ChoiceField(label="Over")

    def __init__(self, actor: Actor, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        teams = Team.objects.filter(actor.scope("admin", teams=("name",))).order_by("name")
        connectors = Connector.objects.administered_by(actor)
        self.fields["scope"].choices = [  # type: ignore[attr-defined]
            ("", "Choose…"),
            *([(EVERYWHERE, "The whole installation")] if actor.has("admin") else []),
            ("A team", [(f"team:{name}", name) for name in teams.values_list("name", flat=True)]),
            (
                "One connector",
                [(f"connector:{name}", name) for name in connectors.values_list("pk", flat=True)],
            ),
        ]

    def grant(self) -> Grant:
        kind, _, name = self.cleaned_data["scope"].partition(":")
        return Grant(self.cleaned_data["role"], **({kind: name} if name else {}))


class InvitationForm(RoleForm):
    name = forms.CharField(max_length=150, help_text="What they will sign in as. It never changes.")
    email = forms.EmailField(
        required=False, help_text="Optional. Agents name whom they act for by name or email. No mail is sent."
    )
    field_order = ["name", "email"]

    def __init__(self, actor: Actor, *args: Any, **kwargs: Any) -> None:
        super().__init__(actor, *args, **kwargs)
        if actor.has("admin"):
            no_role = ("", "None: confirms only calls made on their behalf")
            self.fields["role"] = forms.ChoiceField(
                choices=[*_ROLES, no_role], required=False, initial="approver"
            )
            self.fields["scope"].required = False

    def clean(self) -> dict[str, Any]:
        if not self.errors and not self.cleaned_data["role"]:
            self.cleaned_data["scope"] = ""
        elif not self.errors and not self.cleaned_data["scope"]:
            self.add_error("scope", "Choose what the role covers.")
        return self.cleaned_data


class TokenForm(ActionForm):
    label = forms.CharField(label="What it is for", max_length=200)
    expires_in = forms.TypedChoiceField(
        label="Expires in",
        coerce=int,
        choices=[(days * DAY, f"{days} days") for days in (7, 30, 90, 365)],
        initial=90 * DAY,
    )


class TeamForm(ActionForm):
    name = forms.CharField(label="New team", max_length=64)
