"""The driver: judges a request's path, sends it, and follows a read's redirects."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urljoin

from yarl import URL

from connectors.base import Context, Driver, Operation, Probe, Request, Result
from connectors.errors import BadReply, Forbidden, InvalidArguments
from connectors.http import checks, declared, generic, paths, replies, shaping
from connectors.http.auth import CredentialRefused
from connectors.http.binding import Binding
from connectors.http.client import Reply
from connectors.http.overruled import Overruled
from connectors.http.plan import FixedNames, Plan
from connectors.http.route import Route
from connectors.http.settings import HttpSettings
from connectors.http.upstream import Upstream, split_base
from connectors.jsontext import Json, JsonObject

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5


class _Known(NamedTuple):
    route: Route
    overruled: Overruled
    narrower: list[tuple[str, paths.Shape]]


class HttpDriver(Driver[HttpSettings]):
    title = "HTTP API"
    settings_model = HttpSettings
    binding_model = Binding
    builtins = generic.BUILTINS

    def check(self, operation: Operation) -> None:
        checks.check(Route(operation, self._fixed))

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        if operation.binding is None:
            return self._prepare_generic(operation, payload)
        known = self._known.get(operation.name)
        if known is None or known.route.operation is not operation:
            known = self._known[operation.name] = self._work_out(operation)
        payload, sent = known.overruled.split(payload)
        plan = known.route.plan(sent)
        self._limits.refuse_forbidden(plan.path)
        if known.narrower:
            declared.refuse_any(known.narrower, plan.method, plan.path, [paths.loosely(plan.path)])
        return Request(operation, payload, plan=plan)

    def describe(self, request: Request) -> Json:
        plan: Plan = request.plan
        url = (
            "".join(split_base(self.settings.base_url(plan.server)))
            + plan.path
            + (f"?{plan.query}" if plan.query else "")
        )
        return {"method": plan.method, "url": url, "headers": plan.headers or {}, "body": plan.shown_body}

    async def connect(self) -> None:
        self._upstream.connect()

    async def execute(self, request: Request, context: Context) -> Result:
        binding, write = request.operation.binding, request.operation.effect == "write"
        reply = await self._upstream.send(request.plan, context)
        if reply.status in _REDIRECTS and not write:
            reply = await self._follow(request, reply, context)
        result = replies.result(reply, write=write, hidden=self.hidden_texts)
        if binding and binding.encoding == "graphql":
            result = shaping.graphql(result, reply, write=write, hidden=self.hidden_texts)
        if binding and binding.reply_names:
            result.data = shaping.renamed(result.data, binding.reply_names)
        return result

    async def probe(self) -> Probe:
        context = Context(call_id="probe", agent="probe", timeout=10)
        try:
            reply = await self._upstream.send(Plan("HEAD", ""), context)
        except CredentialRefused as error:
            return Probe(error.message, "refused")
        if reply.status in (405, 501):
            reply = await self._upstream.send(Plan("GET", ""), context)
        if reply.status >= 500:
            raise replies.failure(reply, self.hidden_texts)
        warnings = []
        if self.settings.url.lower().startswith("http:") and self.hidden_texts():
            warnings.append("The URL is not https, so the credential travels unencrypted.")
        detail = f"The base URL answered with HTTP {reply.status}."
        if reply.status == 401:
            return Probe(detail, "refused", tuple(warnings))
        # A base URL often answers anyone, so only a token that was issued proves the credential.
        issued = self.settings.auth is not None and self.settings.auth.urls()
        return Probe(detail, "accepted" if issued else "untested", tuple(warnings))

    def hidden_texts(self) -> list[str]:
        return self._upstream.hidden_texts()

    async def close(self) -> None:
        if "_upstream" in self.__dict__:
            await self._upstream.close()

    @cached_property
    def _upstream(self) -> Upstream:
        return Upstream(self.settings, self.host)

    @cached_property
    def _known(self) -> dict[str, _Known]:
        return {}

    @cached_property
    def _limits(self) -> paths.PathLimits:
        return paths.PathLimits(self.settings.allowed_paths, self.settings.forbidden_paths)

    @cached_property
    def _declared(self) -> declared.DeclaredPaths:
        return declared.DeclaredPaths(self.operations.values())

    @cached_property
    def _fixed(self) -> FixedNames:
        auth = self.settings.auth
        return FixedNames([*self.settings.params, *(auth.parameter_names() if auth else ())])

    def _work_out(self, operation: Operation) -> _Known:
        self.settings.base_url(operation.binding.server)
        route = Route(operation, self._fixed)
        overruled = Overruled(route, self.settings, self._fixed)
        return _Known(route, overruled, self._declared.narrower_than(operation))

    def _prepare_generic(self, operation: Operation, payload: JsonObject) -> Request:
        method = operation.name.removeprefix("http.").upper()
        payload = generic.canonical(payload)
        path = payload["path"]
        self._judge_generic(method, path)
        resource = f"path:{path.rstrip('/') or '/'}"
        return Request(operation, payload, (resource,), generic.plan(method, payload, self._fixed))

    def _judge_generic(self, method: str, path: str) -> None:
        self._limits.refuse_forbidden(path)
        declared.refuse_any(self._declared.of(method), method, path, paths.spellings(path))
        self._limits.require_allowed(path)

    async def _follow(self, request: Request, reply: Reply, context: Context) -> Reply:
        plan = request.plan
        for _ in range(_MAX_REDIRECTS):
            try:
                plan = self._redirected(request.operation, plan, reply)
            except Forbidden, InvalidArguments, ValueError:
                raise BadReply(
                    f"The upstream redirected (HTTP {reply.status}) to another host or outside "
                    "the allowed paths, which is not followed.",
                    upstream_status=reply.status,
                ) from None
            reply = await self._upstream.send(plan, context)
            if reply.status not in _REDIRECTS:
                return reply
        raise BadReply(
            f"The upstream redirected more than {_MAX_REDIRECTS} times.", upstream_status=reply.status
        )

    def _redirected(self, operation: Operation, plan: Plan, reply: Reply) -> Plan:
        origin, prefix = split_base(self.settings.base_url(plan.server))
        location = reply.header(b"location")
        target = URL(urljoin(origin + prefix + plan.path, location))
        if (
            not location
            or str(target.origin()) != origin
            or not (target.raw_path + "/").startswith(prefix + "/")
        ):
            raise ValueError("outside the base URL")
        path = paths.normalise(target.raw_path.removeprefix(prefix) or "/")
        keeps_body = reply.status in (307, 308) or plan.method in ("GET", "HEAD")
        method = plan.method if keeps_body else "GET"
        if operation.binding is None:
            self._judge_generic(method, path)
        else:
            self._limits.refuse_forbidden(path)
            if not declared.shape_of(operation).fits(paths.loosely(path)):
                self._limits.require_allowed(path)
        query = self._fixed.without(target.raw_query_string)
        return replace(
            plan, method=method, path=paths.encoded(path), query=query, body=plan.body * keeps_body
        )
