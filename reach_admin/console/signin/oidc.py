"""Sign-in through OpenID Connect. allauth speaks the protocol; `providers.admit` decides who comes in."""

import logging
from collections.abc import Callable
from typing import Any

from allauth.account.utils import get_next_redirect_url, perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp
from django.http import Http404, HttpRequest, HttpResponse

from connectors.errors import DriverError
from reach_admin.access.actions import providers
from reach_admin.console.signin.adapters import refuse
from reach_admin.errors import ActionError, NotAllowed
from reach_admin.people.models import Provider
from reach_admin.registry.catalog import gateway_host

logger = logging.getLogger(__name__)


def begin(request: HttpRequest, provider_id: str) -> HttpResponse:
    def redirect() -> Any:
        provider = get_adapter(request).get_provider(request, provider_id)
        return provider.redirect(request, "login", next_url=get_next_redirect_url(request))

    return _with_provider(request, provider_id, redirect)


def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    # Here, so that an installation without a provider never loads an OAuth client.
    from allauth.socialaccount.providers.openid_connect import views

    return _with_provider(request, provider_id, lambda: views.callback(request, provider_id))


def _with_provider(request: HttpRequest, name: str, step: Callable[[], HttpResponse]) -> HttpResponse:
    if name not in Provider.objects.values_list("name", flat=True):
        raise Http404
    try:
        return step()
    # The first is what `requests` raises, and the next three come of a reply that is not OpenID Connect.
    except (OSError, LookupError, ValueError, TypeError, DriverError) as error:
        return _failed(request, name, error)


def _failed(request: HttpRequest, name: str, error: Exception) -> HttpResponse:
    # The type alone, since the text may quote a reply that holds a token.
    cause = error.message if isinstance(error, DriverError) else type(error).__name__
    logger.warning("Sign-in through %s failed: %s", name, cause)
    reason = f"{name} could not be reached, or did not accept this gateway's settings for it. Tell an admin."
    return refuse(request, "provider", reason, status=502)


class Providers(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(
        self, request: HttpRequest, provider: str | None = None, client_id: Any = None
    ) -> list[Any]:
        return [_app(row) for row in Provider.objects.filter(name=provider)]

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Always answers, so that allauth never signs anyone up or joins accounts."""
        try:
            user = providers.admit(sociallogin.account.provider, _claims(sociallogin.account.extra_data))
        except ActionError as refusal:
            raise ImmediateHttpResponse(refuse(request, "provider", str(refusal))) from None
        target = sociallogin.get_redirect_url(request)
        raise ImmediateHttpResponse(
            perform_login(request, user, redirect_url=target, signal_kwargs={"methods": ["provider"]})
        )

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **_: Any
    ) -> None:
        if exception:
            raise ImmediateHttpResponse(_failed(request, provider.app.provider_id, exception))
        reason = "The sign-in was declined at the provider, took too long, or began in another browser."
        raise ImmediateHttpResponse(refuse(request, "provider", reason))


def _app(row: Provider) -> Any:
    spec = row.spec()
    return SocialApp(
        provider="openid_connect",
        provider_id=row.name,
        name=row.label,
        client_id=spec.client_id,
        secret=spec.client_secret.reveal(gateway_host(local=True)),
        settings={"server_url": spec.issuer, "scope": ["openid", *spec.scopes], "oauth_pkce_enabled": True},
    )


def _claims(answers: dict[str, Any]) -> dict[str, Any]:
    token, details = answers.get("id_token", {}), answers["userinfo"]
    if not token.get("sub") or token["sub"] != details.get("sub"):
        raise NotAllowed("The provider's ID token is missing, or is for someone else.")
    return {**details, **token}
