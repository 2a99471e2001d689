"""The driver: from arguments to a judged statement, and from that to a transaction."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from connectors.base import Context, Driver, Effect, Operation, Probe, Request, Result
from connectors.errors import DriverError, InvalidArguments, TargetChanged
from connectors.host import Host
from connectors.jsontext import Json, JsonObject
from connectors.sql import schema
from connectors.sql.builtins import BUILTINS
from connectors.sql.catalog import Catalog, Column, Fetch, Memory
from connectors.sql.change import Change, parse_change
from connectors.sql.database import PROBE_SECONDS, Database
from connectors.sql.policy import Policy
from connectors.sql.preview import Preview, approved_fingerprint
from connectors.sql.rows import Rows
from connectors.sql.session import Conflict, Session, SessionOptions
from connectors.sql.settings import SqlBinding, SqlSettings
from connectors.sql.statement import Statement, Table

_CACHED_STATEMENTS = 256
_LONGEST_CACHED = 2000


@dataclass(frozen=True)
class _Plan:
    statement: Statement
    params: JsonObject
    by_agent: bool


class SqlDriver(Driver[SqlSettings]):
    title = "SQL database"
    settings_model = SqlSettings
    binding_model = SqlBinding
    builtins = BUILTINS

    def __init__(self, settings: SqlSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        options = SessionOptions(settings.default_schema, discreet=bool(settings.hidden_columns))
        self._database = Database(settings, host, options)
        self._cached_statement = lru_cache(_CACHED_STATEMENTS)(self._statement)
        self._memory = Memory()

    @cached_property
    def _policy(self) -> Policy:
        return Policy(self.settings, self._database.target)

    def check(self, operation: Operation) -> None:
        if operation.binding is None:
            return
        try:
            policy = self._policy
        except DriverError:
            return  # The variable or file that holds the URL may exist only where the gateway runs.
        try:
            statement = policy.declared_statement(operation.binding.sql, operation.effect)
        except DriverError as error:
            raise ValueError(error.message) from None
        if unknown := statement.parameters - operation.input.get("properties", {}).keys():
            raise ValueError(
                f"The statement uses :{min(unknown)}, which is not among the input's properties."
            )

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        if operation.binding is not None:
            statement = self._cached_statement(operation.binding.sql, operation.effect, False)
            params = {name: payload.get(name) for name in statement.parameters}
            return Request(operation, payload, statement.resources, _Plan(statement, params, by_agent=False))
        if operation.name == "sql.schema":
            return self._prepare_schema(operation, payload)
        sql, params = payload["sql"], payload.get("params", {})
        analyse = self._cached_statement if len(sql) <= _LONGEST_CACHED else self._statement
        statement = analyse(sql, operation.effect, True)
        if params.keys() != statement.parameters:
            if missing := statement.parameters - params.keys():
                raise InvalidArguments(f"The SQL uses :{min(missing)}, but params has no '{min(missing)}'.")
            # An approver or a rule would take an unused value for part of the statement.
            unused = min(params.keys() - statement.parameters)
            raise InvalidArguments(f"params has '{unused}', but the SQL has no :{unused}.")
        if operation.effect == "write" and statement.outline:
            payload = {**payload, "verb": statement.outline.verb}
        return Request(operation, payload, statement.resources, _Plan(statement, params, by_agent=True))

    def describe(self, request: Request) -> Json:
        if request.plan is None:
            return super().describe(request)
        tokens = request.plan.statement.tokens
        return {"sql": tokens.source(range(len(tokens))), "params": request.plan.params}

    async def execute(self, request: Request, context: Context) -> Result:
        if request.plan is None:
            return schema.describe(
                await self._all_columns(context.timeout), self._policy, request.payload.get("table")
            )
        if request.operation.effect == "read":
            return await self._database.use(partial(self._read, request.plan, context), context.timeout)
        fingerprint = approved_fingerprint(context)
        work = partial(self._write, request.plan, fingerprint)
        return await self._database.write(work, context.timeout, isolated=fingerprint is not None)

    async def preview(self, request: Request, context: Context) -> Json:
        change = _change(request.plan)
        if change is None:
            return None

        async def work(session: Session) -> Json:
            return (
                await self._preview(request.plan, change, session, self._reader(session, context.timeout))
            ).result()

        return await self._database.use(work, context.timeout)

    async def probe(self) -> Probe:
        probe = await self._database.probe()
        if probe.credential == "refused" or not self.settings.hidden_columns:
            return probe
        columns = await self._all_columns(PROBE_SECONDS)
        unmatched = schema.unmatched_hidden_columns(self.settings.hidden_columns, columns, self._policy)
        return replace(probe, warnings=(*probe.warnings, *unmatched))

    def pool(self) -> tuple[int, int]:
        return self._database.pool.in_use, self._database.pool.capacity

    async def close(self) -> None:
        self._database.pool.close()

    def _statement(self, sql: str, effect: Effect, by_agent: bool) -> Statement:
        return (self._policy.agent_statement if by_agent else self._policy.declared_statement)(sql, effect)

    def _prepare_schema(self, operation: Operation, payload: JsonObject) -> Request:
        if "table" not in payload:
            return Request(operation, payload)
        table = schema.table_written(payload["table"], self._policy)
        self._policy.require_allowed(table)
        return Request(operation, {"table": table.canonical}, (f"table:{table.canonical}",))

    async def _read(self, plan: _Plan, context: Context, session: Session) -> Result:
        fetch = self._reader(session, context.timeout)
        self._memory = self._memory.if_fresh()
        statement = await self._enforced(plan, self._catalog(session, fetch, self._memory))
        await fetch(statement.query(plan.params), rows := self._rows(plan))
        return rows.result()

    async def _write(self, plan: _Plan, fingerprint: str | None, session: Session) -> Result:
        rows, change = self._rows(plan), _change(plan)
        if fingerprint is None or change is None:
            statement = await self._enforced(plan, self._catalog(session, session.run, Memory()))
            return rows.result(await session.run(statement.query(plan.params), rows))
        preview = await self._preview(plan, change, session, session.run)
        # A conflict now means that another transaction has changed a row that we just looked at.
        with suppress(Conflict):
            if preview.result()["fingerprint"] == fingerprint:
                count = await session.run(preview.write(), rows)
                if count == preview.count:
                    return rows.result(count)
        raise TargetChanged(
            "The statement would not change the rows that were approved, so it was rolled back."
        )

    async def _preview(self, plan: _Plan, change: Change, session: Session, fetch: Fetch) -> Preview:
        catalog = self._catalog(session, fetch, Memory())
        statement = await self._enforced(plan, catalog)
        table = statement.tables[change.target]
        columns = await catalog.columns(table)
        preview = Preview(
            statement, change, plan.params, columns, self._policy.hidden.visible(table, columns)
        )
        await fetch(preview.select(), preview)
        return preview

    async def _enforced(self, plan: _Plan, catalog: Catalog) -> Statement:
        return await self._policy.enforce(plan.statement, catalog) if plan.by_agent else plan.statement

    async def _all_columns(self, timeout: float) -> list[Column]:
        async def work(session: Session) -> list[Column]:
            return await self._catalog(session, self._reader(session, timeout), Memory()).all_columns()

        return await self._database.use(work, timeout)

    def _rows(self, plan: _Plan) -> Rows:
        """Drops the hidden columns that an admin's `SELECT *`, or anyone's `RETURNING *`, brings back."""
        statement, hidden = plan.statement, self._policy.hidden
        if not hidden.patterns or (plan.by_agent and statement.target is None):
            return Rows(self.settings.max_rows)
        tables: list[Table | None] = [*statement.tables.values()] or [None]
        return Rows(self.settings.max_rows, lambda name: any(hidden.hides(table, name) for table in tables))

    def _reader(self, session: Session, timeout: float) -> Fetch:
        return partial(session.read, timeout=self._database.statement_timeout(timeout))

    def _catalog(self, session: Session, fetch: Fetch, memory: Memory) -> Catalog:
        return Catalog(fetch, session.COLUMNS, self._policy.dialect, memory)


def _change(plan: _Plan | None) -> Change | None:
    try:
        return parse_change(plan.statement) if plan else None
    except InvalidArguments:
        return None
