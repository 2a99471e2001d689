from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from reach_admin import tokens
from reach_admin.gateway.call import Origin
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.stages.admission import check_identity, identify
from reach_admin.people.models import PersonalToken, User


def bearer_digest(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return tokens.digest(token.strip()) if token and scheme.lower() == "bearer" else None


@lru_cache(maxsize=1024)
def parsed_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def origin_of(request: HttpRequest, via: str) -> Origin:
    digest = bearer_digest(request.META.get("HTTP_AUTHORIZATION", ""))
    return Origin(via, digest, address=parsed_address(request.META.get("REMOTE_ADDR", "")))


class AgentKeyAuthentication(BaseAuthentication):
    """From the snapshot, so without a query."""

    def authenticate(self, request: Request) -> tuple[Any, Any]:
        origin = request.parser_context["view"].origin
        caller, key = identify(Runtime.in_background().watcher.snapshot, origin)
        check_identity(origin, caller, key)
        return caller, key


class PersonalTokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, PersonalToken] | None:
        digest = bearer_digest(request.META.get("HTTP_AUTHORIZATION", ""))
        if digest is None:
            return None
        usable = PersonalToken.objects.current().filter(user__is_active=True)
        token = usable.filter(digest=digest).select_related("user").first()
        if token is None:
            raise AuthenticationFailed(
                "This is not a current personal token. An agent's key does not work here."
            )
        token.note_use()
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class _AgentKeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class: Any = AgentKeyAuthentication
    name = "agentKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class _PersonalTokenScheme(_AgentKeyScheme):  # type: ignore[no-untyped-call]
    target_class = PersonalTokenAuthentication
    name = "personalToken"
