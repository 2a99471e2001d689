"""How allauth's password and second-factor flows reach the ledger and the keyring."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.core import ratelimit
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.core.internal.ratelimit import get_ip
from allauth.mfa.adapter import DefaultMFAAdapter
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from reach_admin import keyring
from reach_admin.access.actions import signins
from reach_admin.access.actions.credentials import method_name
from reach_admin.people.models import User

_MESSAGES = {
    "mfa/messages/totp_activated.txt": "Your authenticator app is set up.",
    "mfa/messages/totp_deactivated.txt": "Your authenticator app is removed.",
    "mfa/messages/webauthn_added.txt": "Your passkey is added.",
    "mfa/messages/webauthn_removed.txt": "Your passkey is removed.",
}


def address_of(request: HttpRequest) -> str:
    return str(request.META.get("REMOTE_ADDR", ""))[:64]


def refuse(
    request: HttpRequest, cause: signins.Cause, reason: str, user: User | None = None, status: int = 403
) -> HttpResponse:
    signins.failed(cause, user, address_of(request), reason)
    return render(request, "signin/refused.html", {"reason": reason}, status=status)


class Accounts(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = {
        **DefaultAccountAdapter.error_messages,
        "username_password_mismatch": "That name and password do not match.",
        "too_many_login_attempts": "Too many failed attempts. Try again in a few minutes.",
    }

    def pre_authenticate(self, request: HttpRequest, **credentials: str) -> None:
        try:
            if not ratelimit.consume(request, action="name_failed", key=_name_key(credentials), dry_run=True):
                raise self.validation_error("too_many_login_attempts")
            super().pre_authenticate(request, **credentials)
        except ValidationError:
            signins.failed("throttled", _named(credentials), address_of(request))
            raise

    def authentication_failed(self, request: HttpRequest, **credentials: str) -> None:
        ratelimit.consume(request, action="name_failed", key=_name_key(credentials))
        signins.failed("password", _named(credentials), address_of(request))

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: str) -> str:
        return f"{_name_key(credentials)} {get_ip(request)}"

    def is_safe_url(self, url: str) -> bool:
        try:
            return bool(super().is_safe_url(url))
        except ValueError:
            return False

    def respond_user_inactive(self, request: HttpRequest, user: User) -> HttpResponse:
        return refuse(request, "deactivated", "This account is deactivated. An admin can restore it.", user)

    def login(self, request: HttpRequest, user: User) -> None:
        # Again, because time passes between the password and the second factor.
        if not user.is_active:
            raise ImmediateHttpResponse(self.respond_user_inactive(request, user))
        SessionStore.clear_expired()
        super().login(request, user)

    def post_login(self, request: HttpRequest, user: User, **login: Any) -> Any:
        steps = [
            method_name(step.get("type", step["method"]))
            for step in get_authentication_records(request, user)
        ]
        methods = (login["signal_kwargs"] or {}).get("methods", []) + steps
        signins.signed_in(user, list(dict.fromkeys(methods)), address_of(request))
        return super().post_login(request, user, **login)

    def logout(self, request: HttpRequest) -> None:
        if isinstance(request.user, User):
            signins.signed_out(request.user, address_of(request))
        super().logout(request)

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *_: Any, **options: Any
    ) -> None:
        """In the console's words, and without announcing each sign-in."""
        if message := options.get("message") or _MESSAGES.get(message_template):
            super().add_message(request, level, message=message)


def _named(credentials: dict[str, str]) -> User | None:
    return User.objects.filter(username__iexact=credentials.get("username", "")).first()


def _name_key(credentials: dict[str, str]) -> str:
    # Keyed, because it is stored, and what was typed as a name may be a password.
    name = credentials.get("username", "").upper().casefold()
    return salted_hmac("sign-in", name, algorithm="sha256").hexdigest()


class SecondFactors(DefaultMFAAdapter):  # type: ignore[misc]
    error_messages = {
        **DefaultMFAAdapter.error_messages,
        "incorrect_code": "That was not accepted. Try again.",
    }

    def encrypt(self, text: str) -> str:
        return keyring.encrypt(text).hex()

    def decrypt(self, encrypted_text: str) -> str:
        return str(keyring.decrypt(bytes.fromhex(encrypted_text)))

    def generate_authenticator_name(self, user: User, type: str) -> str:
        return "Passkey"
