"""allauth's views, with what the console adds to them."""

from typing import Any, ClassVar

from allauth.account import views as account
from allauth.mfa.base import views as factors
from allauth.mfa.models import Authenticator
from allauth.mfa.webauthn import views as passkeys
from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import BadRequest
from django.http import HttpResponse, HttpResponseBase
from django.urls import reverse_lazy

from reach_admin.access.actions import credentials, people, signins
from reach_admin.console.pages import Request, View, go, page, show
from reach_admin.console.signin.adapters import address_of
from reach_admin.errors import NotAllowed
from reach_admin.people.models import Provider, User


class SignIn(account.LoginView):  # type: ignore[misc]
    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        form.fields["login"].label = "Name"
        form.fields["login"].widget.attrs.update(autofocus=True, autocapitalize="none")
        for field in form.fields.values():
            field.widget.attrs.pop("placeholder", None)
        return form

    def get_context_data(self, **context: Any) -> Any:
        return super().get_context_data(
            **context, nobody=not User.objects.exists(), providers=Provider.objects.all()
        )


class RecordsFailure:
    cause: ClassVar[signins.Cause] = "second_factor"
    request: Request

    def post(self, *arguments: Any, **parts: Any) -> Any:
        try:
            return super().post(*arguments, **parts)  # type: ignore[misc]
        except RecursionError:
            raise BadRequest("The credential is nested too deeply.") from None

    def form_invalid(self, form: Any) -> Any:
        signins.failed(self.cause, form.user, address_of(self.request))
        return super().form_invalid(form)  # type: ignore[misc]


class SecondFactor(RecordsFailure, factors.AuthenticateView):  # type: ignore[misc]
    def get_context_data(self, **context: Any) -> Any:
        kinds = self.stage.login.user.authenticator_set.values_list("type", flat=True)
        return {**super().get_context_data(**context), "kinds": set(kinds)}


class PasskeySignIn(RecordsFailure, passkeys.LoginWebAuthnView):  # type: ignore[misc]
    cause = "passkey"


class ConfirmByCode(RecordsFailure, factors.ReauthenticateView):  # type: ignore[misc]
    pass


class ConfirmByPasskey(RecordsFailure, passkeys.ReauthenticateWebAuthnView):  # type: ignore[misc]
    pass


class AddPasskey(passkeys.AddWebAuthnView):  # type: ignore[misc]
    def form_invalid(self, form: Any) -> Any:
        # allauth's own would draw the page without the bound form, and so without its error.
        return self.render_to_response({**self.get_context_data(), "failed": True})


class RemovePasskey(passkeys.RemoveWebAuthnView):  # type: ignore[misc]
    success_url = reverse_lazy("account")


@page(enrolling=True)
def enrol(request: Request) -> HttpResponse:
    if request.actor.user and credentials.owes_second_factor(request.actor.user):
        return show(request, "signin/enrol.html")
    return go(request, "home")


def own_factors(view: View) -> View:
    """For a view in which people change their second factors."""

    @page(enrolling=True)
    def recorded(request: Request, **parts: Any) -> HttpResponseBase:
        user = request.actor.user
        if user is None or not user.has_usable_password():
            raise NotAllowed(
                "You sign in without a password, so second factors are your provider's to ask for."
            )
        factors = Authenticator.objects.filter(user=user)
        with credentials.changing_second_factors(request.actor, user):
            had_one, response = factors.exists(), view(request, **parts)
            if not had_one and factors.exists():
                # The other sessions began with a password alone, perhaps in a thief's hands.
                people.end_sessions(user)
                user.refresh_from_db(fields=["sign_outs"])
                update_session_auth_hash(request, user)
        return response

    return recorded
