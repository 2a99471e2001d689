"""Only these of allauth's views are routed: none that signs up, sends mail or edits a name or an email."""

from allauth.account import views as account
from allauth.decorators import rate_limit
from allauth.mfa.recovery_codes import views as codes
from allauth.mfa.totp import views as totp
from django.urls import path

from reach_admin.console.pages import page, public
from reach_admin.console.signin import oidc, passwords, views
from reach_admin.console.signin.views import own_factors

_begins = rate_limit(action="begin", limit_get=True)
_confirming = page(enrolling=True)
_OWN = "settings/account"

urlpatterns = [
    path("sign-in", public(views.SignIn.as_view()), name="account_login"),
    path("sign-in/second-factor", public(views.SecondFactor.as_view()), name="mfa_authenticate"),
    path("sign-in/passkey", public(_begins(views.PasskeySignIn.as_view())), name="mfa_login_webauthn"),
    path("sign-in/with/<str:provider_id>", public(_begins(oidc.begin)), name="openid_connect_login"),
    path("sign-in/with/<str:provider_id>/callback", public(oidc.callback), name="openid_connect_callback"),
    path("sign-out", public(account.LogoutView.as_view()), name="account_logout"),
    path("join/<str:secret>", passwords.join, name="join"),
    path("reset/<str:secret>", passwords.reset_password, name="reset_password"),
    path(f"{_OWN}/password", passwords.change_password, name="change_password"),
    path(f"{_OWN}/confirm", _confirming(account.reauthenticate), name="account_reauthenticate"),
    path(f"{_OWN}/confirm/code", _confirming(views.ConfirmByCode.as_view()), name="mfa_reauthenticate"),
    path(
        f"{_OWN}/confirm/passkey",
        _confirming(views.ConfirmByPasskey.as_view()),
        name="mfa_reauthenticate_webauthn",
    ),
    path(f"{_OWN}/second-factor", views.enrol, name="enrol"),
    path(f"{_OWN}/app", own_factors(totp.activate_totp), name="mfa_activate_totp"),
    path(f"{_OWN}/app/remove", own_factors(totp.deactivate_totp), name="mfa_deactivate_totp"),
    path(f"{_OWN}/codes", own_factors(codes.view_recovery_codes), name="mfa_view_recovery_codes"),
    path(f"{_OWN}/codes/new", own_factors(codes.generate_recovery_codes), name="mfa_generate_recovery_codes"),
    path(f"{_OWN}/passkeys/new", own_factors(views.AddPasskey.as_view()), name="mfa_add_webauthn"),
    path(
        f"{_OWN}/passkeys/<int:pk>/remove",
        own_factors(views.RemovePasskey.as_view()),
        name="mfa_remove_webauthn",
    ),
]
