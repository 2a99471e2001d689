from typing import Any

from django import forms

from reach_admin.errors import ActionError, Invalid


def password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput(attrs={"autocomplete": autocomplete})
    return forms.CharField(label=label, widget=widget, help_text=help_text, strip=False)


class ActionForm(forms.Form):
    """A form whose real checks are its action's."""

    def refuse(self, error: ActionError) -> None:
        """Each problem goes beside its field, if it has one."""
        if not isinstance(error, Invalid):
            return self.add_error(None, str(error))
        for place, cause in error.problems:
            field = str(place[0]) if place and place[0] in self.fields else None
            self.add_error(field, f"{cause[:1].upper()}{cause[1:]}".removesuffix(".") + ".")
        return None


class NewPassword(ActionForm):
    password = password_field("New password", "new-password", "At least 8 characters, and not a common one.")
    again = password_field("The same again", "new-password")

    def clean(self) -> dict[str, Any]:
        if not self.errors and self.cleaned_data["password"] != self.cleaned_data["again"]:
            self.add_error("again", "The two passwords differ.")
        return self.cleaned_data


class ChangePassword(NewPassword):
    current = password_field("Current password", "current-password")
    field_order = ["current"]
