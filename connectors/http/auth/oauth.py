"""OAuth 2: client credentials, refresh tokens, and a service account's signed assertion."""

import asyncio
import time
import uuid
from typing import Literal, Self
from urllib.parse import quote_plus, urlencode

from multidict import CIMultiDict
from pydantic import Field, JsonValue, model_validator
from yarl import URL

from connectors.errors import CredentialRefused, DriverError, Forbidden, Misconfigured, Unreachable
from connectors.host import Host
from connectors.http import replies
from connectors.http.auth.base import Authenticator, Scheme, as_it_travels, basic_token
from connectors.http.auth.tokens import Renewing, fingerprint
from connectors.http.client import Client, Message
from connectors.http.fields import CONTROL_CHARACTER, WebUrl
from connectors.jsontext import Json, JsonObject
from connectors.secrets import Secret, SecretMap

_TIMEOUT = 20
_MAX_REPLY_BYTES = 256 * 1024
_USUAL_LIFETIME = 3600


class OAuth2(Scheme):
    """OAuth 2 client credentials, or a refresh token if one is given."""

    type: Literal["oauth2"]
    token_url: WebUrl
    """Where tokens are issued."""
    client_id: str = Field(min_length=1)
    """The client's id."""
    client_secret: Secret | None = None
    """The client's secret. Only a public client with a refresh token has none."""
    refresh_token: Secret | None = None
    """A refresh token to start from. The gateway keeps each one that replaces it."""
    scope: str | None = None
    """Scopes, separated by spaces."""
    client_auth: Literal["basic", "body"] = "basic"
    """Whether the client's id and secret go in the Authorization header or in the form."""
    params: SecretMap = {}
    """More fields for the token request, such as `audience`."""

    @model_validator(mode="after")
    def _has_a_credential(self) -> Self:
        if not (self.client_secret or self.refresh_token):
            raise ValueError("OAuth 2 needs a client_secret, a refresh_token, or both")
        return self

    def urls(self) -> list[str]:
        return [self.token_url]

    def authenticator(self, host: Host) -> Authenticator:
        secret = self.client_secret.reveal(host) if self.client_secret else ""
        first_refresh = self.refresh_token.reveal(host) if self.refresh_token else ""
        form = {"grant_type": "client_credentials", "scope": self.scope or ""}
        form |= {name: value.reveal(host) for name, value in self.params.items()}
        basic = ""
        if secret and self.client_auth == "basic":
            basic = basic_token(quote_plus(self.client_id), quote_plus(secret))
        else:
            form |= {"client_id": self.client_id, "client_secret": secret}
        extra = [text for value in self.params.values() for text in value.hidden_texts(host)]
        hidden = [form for text in (secret, first_refresh, basic, *extra) for form in as_it_travels(text)]
        # A new scope or client secret needs a new access token, but must not lose the latest refresh token.
        grant = fingerprint(self.token_url, self.client_id, first_refresh)

        async def issue(old: JsonObject | None, client: Client) -> JsonObject:
            if not first_refresh:
                return await _request_token(client, self.token_url, form, hidden, basic) | {
                    "refresh_token": None
                }
            refresh = old["refresh_token"] if old and old.get("grant") == grant else first_refresh
            fields = form | {"grant_type": "refresh_token", "refresh_token": refresh}
            token = await _request_token(
                client, self.token_url, fields, hidden + as_it_travels(refresh), basic
            )
            return token | {"grant": grant, "refresh_token": token["refresh_token"] or refresh}

        return Renewing(host.tokens, issue, fingerprint(grant, form, basic), hidden)


class ServiceAccount(Scheme):
    """A JWT signed with a service account's key: exchanged for a token, or sent as the token itself."""

    type: Literal["jwt"]
    key: Secret
    """The private key as PEM, or the shared secret for an HS algorithm."""
    issuer: str
    """The `iss` claim: usually the account's id or address."""
    token_url: WebUrl | None = None
    """Where to exchange the JWT for a token (RFC 7523). Without it the JWT is the bearer token."""
    audience: str | None = None
    """The `aud` claim. The default is the token URL."""
    subject: str | None = None
    """The `sub` claim: whom the account acts as."""
    scope: str | None = None
    """The `scope` claim."""
    claims: dict[str, JsonValue] = {}
    """More claims."""
    algorithm: Literal["RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "EdDSA", "HS256", "HS512"] = (
        "RS256"
    )
    """The signature algorithm."""
    key_id: str | None = None
    """The `kid` header."""
    lifetime: int = Field(300, ge=10, le=86400)
    """Seconds for which each JWT is valid."""

    def urls(self) -> list[str]:
        return [self.token_url] if self.token_url else []

    def authenticator(self, host: Host) -> Authenticator:
        key = self.key.reveal(host)

        async def issue(old: JsonObject | None, client: Client) -> JsonObject:
            signed = await asyncio.to_thread(self._sign, key)
            if self.token_url is None:
                return {"access_token": signed, "expires_in": self.lifetime}
            form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": signed}
            return await _request_token(client, self.token_url, form, [signed])

        return Renewing(host.tokens, issue, fingerprint(self.model_dump(mode="json"), key), [key])

    def _sign(self, key: str) -> str:
        import jwt  # Slow to import, and few connectors need it.

        now = int(time.time())
        named = {
            "iss": self.issuer,
            "sub": self.subject,
            "aud": self.audience or self.token_url,
            "scope": self.scope,
        }
        claims: JsonObject = {name: value for name, value in named.items() if value} | self.claims
        claims |= {"iat": now, "exp": now + self.lifetime, "jti": str(uuid.uuid4())}
        try:
            header = {"kid": self.key_id} if self.key_id else None
            return jwt.encode(claims, jwt.Key.load(key, self.algorithm), self.algorithm, header)
        except jwt.PyJWTError, ValueError, TypeError, AttributeError:
            raise Misconfigured(
                f"The service account's key is not a private key for {self.algorithm}."
            ) from None


async def _request_token(
    client: Client, token_url: str, form: dict[str, str], hidden: list[str], basic: str = ""
) -> JsonObject:
    """Whatever goes wrong here, the call itself has not been sent, and the errors say so."""
    url = URL(token_url)
    headers = CIMultiDict({"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"})
    headers["User-Agent"] = "agent-reach"
    if basic:
        headers["Authorization"] = f"Basic {basic}"
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    message = Message("POST", str(url.origin()), url.raw_path, url.raw_query_string, headers, body)
    try:
        async with asyncio.timeout(_TIMEOUT):
            reply = await client.send(message, _TIMEOUT, _MAX_REPLY_BYTES)
    except Forbidden:
        raise
    except DriverError, TimeoutError:
        raise Unreachable("The upstream's token service could not be reached.") from None
    if reply.broke or reply.status in (408, 429) or reply.status >= 500:
        wait = replies.failure(reply, lambda: hidden).retry_after
        raise Unreachable(f"The upstream's token service failed (HTTP {reply.status}).", retry_after=wait)
    answer = replies.decode(reply, lambda: hidden)
    if not isinstance(answer, dict):
        answer = {}
    token = answer.get("access_token")
    if reply.status < 300 and token and isinstance(token, str) and not CONTROL_CHARACTER.search(token):
        refresh = answer.get("refresh_token")
        return {
            "access_token": token,
            "expires_in": _lifetime(answer.get("expires_in")),
            "refresh_token": refresh if isinstance(refresh, str) else None,
        }
    # Only the standard fields are passed on: a reply of an unknown shape may hold a token.
    said = [answer[name] for name in ("error", "error_description") if isinstance(answer.get(name), str)]
    cause = replies.scrubbed(": ".join(said), hidden)[:300] or "no access_token in its reply"
    raise CredentialRefused(f"The upstream's token service issued no token (HTTP {reply.status}, {cause}).")


def _lifetime(stated: Json) -> float:
    try:
        return float(stated) if 0 < float(stated) < 1e10 else _USUAL_LIFETIME
    except TypeError, ValueError:
        return _USUAL_LIFETIME
