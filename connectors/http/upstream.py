"""A connector's side of every request: its address, its own headers and parameters, and its credential."""

from functools import lru_cache
from urllib.parse import quote, urlencode

from multidict import CIMultiDict
from yarl import URL

from connectors.base import Context
from connectors.errors import Misconfigured
from connectors.host import Host
from connectors.http.auth.base import Authenticator, as_it_travels, basic_token, header_text
from connectors.http.client import Client, Message, Proxy, Reply
from connectors.http.plan import FixedNames, Plan
from connectors.http.settings import HttpSettings, proxy_url
from connectors.secrets import secrets_in

_DEFAULT_HEADERS = {
    "User-Agent": "agent-reach",
    "Accept": "application/json, */*;q=0.5",
    "Accept-Encoding": "gzip, deflate",
}
_PRINTABLE = "".join(map(chr, range(0x21, 0x7F))).replace("%", "")


class Upstream:
    """Building it reads the secrets. The pool opens on first use."""

    def __init__(self, settings: HttpSettings, host: Host) -> None:
        self._settings, self._host = settings, host
        self._proxy = self._read_proxy()
        self._client: Client | None = None
        self._hidden: list[str] = []
        self._auth = Authenticator()
        self._files = self._read_files()
        self._read_credentials()

    def hidden_texts(self) -> list[str]:
        return self._hidden + self._auth.hidden

    def connect(self) -> Client:
        if self._client is None:
            tls = self._settings.tls.context(self._host) if self._settings.tls else None
            self._client = Client(self._host, tls, self._proxy)
        return self._client

    async def send(self, plan: Plan, context: Context) -> Reply:
        client, limit, timeout = self.connect(), self._settings.max_reply_bytes, context.timeout
        auth, message = self._auth, self._message(plan, context)
        await auth.authorise(message, client, timeout)
        reply = await client.send(message, timeout, limit)
        # A 401 confirms that nothing was applied, so even a write may go again with a new credential.
        if reply.status == 401 and (self._files_changed() or auth is not self._auth or auth.refused(message)):
            auth, message = self._auth, self._message(plan, context)
            await auth.authorise(message, client, timeout)
            reply = await client.send(message, timeout, limit)
            if reply.status == 401:
                auth.refused(message, again=True)
        return reply

    async def close(self) -> None:
        await self._auth.close()
        client, self._client = self._client, None
        if client:
            await client.close()

    def _read_credentials(self) -> None:
        settings, host = self._settings, self._host
        self._configured = CIMultiDict(
            {name: header_text(value, host, name) for name, value in settings.headers.items()}
        )
        self._headers = CIMultiDict(_DEFAULT_HEADERS)
        self._headers.update(self._configured)
        params = {name: value.reveal(host) for name, value in settings.params.items()}
        self._query = urlencode(params, quote_via=quote)
        self._hidden = list(dict.fromkeys(self._fixed_secrets() + self._auth.hidden))
        self._auth = settings.auth.authenticator(host) if settings.auth else Authenticator()

    def _read_files(self) -> list[str]:
        secrets = secrets_in([self._settings.auth, self._settings.headers, self._settings.params])
        return [secret.reveal(self._host) for secret in secrets if secret.source == "file"]

    def _files_changed(self) -> bool:
        """Secret managers rotate a file in place, without anyone saving the connector."""
        if (files := self._read_files()) == self._files:
            return False
        self._read_credentials()
        self._files = files
        return True

    def _message(self, plan: Plan, context: Context) -> Message:
        headers = self._headers.copy()
        if plan.headers:
            self._add_own_headers(headers, plan.headers)
        headers["X-Reach-Call-Id"] = context.call_id
        headers["X-Reach-Agent"] = quote(context.agent, _PRINTABLE)
        if context.on_behalf_of:
            headers["X-Reach-On-Behalf-Of"] = quote(context.on_behalf_of, _PRINTABLE)
        if context.traceparent:
            headers["traceparent"] = context.traceparent
        if context.idempotency_header:
            headers[context.idempotency_header] = context.call_id
        origin, prefix = split_base(self._settings.base_url(plan.server))
        message = Message(plan.method, origin, prefix + plan.path or "/", plan.query, headers, plan.body)
        if self._query:
            message.add_query(self._query)
        return message

    def _add_own_headers(self, headers: CIMultiDict[str], own: dict[str, str]) -> None:
        """The connector's headers win, but a general Content-Type must not mislabel a form or a file."""
        for name, value in own.items():
            if name not in self._configured or (name == "Content-Type" and value != "application/json"):
                headers[name] = value
            elif name == "Cookie":
                ours = self._configured[name]
                taken = FixedNames(pair.partition("=")[0] for pair in ours.split(";"))
                added = [pair for pair in value.split("; ") if pair.partition("=")[0] not in taken]
                headers[name] = "; ".join([ours, *added])

    def _read_proxy(self) -> Proxy | None:
        if self._settings.proxy is None:
            return None
        try:
            url = proxy_url(self._settings.proxy.reveal(self._host))
        except ValueError as error:
            raise Misconfigured(f"The proxy setting is wrong: {error}.") from None
        return Proxy(url.origin(), basic_token(url.user, url.password or "") if url.user else None)

    def _fixed_secrets(self) -> list[str]:
        settings = self._settings
        secrets = secrets_in([settings.headers, settings.params, settings.proxy])
        texts = [text.strip() for secret in secrets for text in secret.hidden_texts(self._host)]
        # An upstream may echo the token of "Bearer TOKEN" alone.
        texts += [text.split()[-1] for text in texts if " " in text]
        if self._proxy and self._proxy.token:
            texts.append(self._proxy.token)
        return [form for text in texts for form in as_it_travels(text)]


@lru_cache(maxsize=4096)
def split_base(url: str) -> tuple[str, str]:
    """The origin, and the path that every request starts with."""
    parsed = URL(url)
    return str(parsed.origin()), parsed.raw_path.rstrip("/")
