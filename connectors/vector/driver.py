"""The driver: search, upsert and delete, with text embedded on the way."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from time import monotonic

from connectors.base import Context, Driver, Operation, Probe, Request, Result
from connectors.errors import CredentialRefused, InvalidArguments, Misconfigured, Rejected, TargetChanged
from connectors.host import Host
from connectors.jsontext import Json, JsonObject, as_text, dumps
from connectors.sql.database import PROBE_SECONDS, Database
from connectors.sql.preview import approved_fingerprint, shortened
from connectors.sql.rows import Rows
from connectors.sql.session import Conflict, Query, Session, SessionOptions
from connectors.sql.statement import table_named
from connectors.vector.builtins import BUILTINS, DEFAULT_TOP_K
from connectors.vector.embeddings import Embeddings
from connectors.vector.queries import Queries
from connectors.vector.settings import VectorSettings

# The rest of a call's timeout is kept for the database.
_EMBEDDING_SHARE = 0.7


class VectorDriver(Driver[VectorSettings]):
    title = "Vector search (pgvector)"
    settings_model = VectorSettings
    builtins = BUILTINS

    def __init__(self, settings: VectorSettings, operations: Mapping[str, Operation], host: Host) -> None:
        super().__init__(settings, operations, host)
        self._database = Database(settings, host, SessionOptions())
        self._queries = Queries(settings)
        url, model = settings.embeddings_url, settings.embeddings_model
        self._embeddings = Embeddings(url, model, settings.embeddings_key, host) if url and model else None
        schema, _, name = settings.table.rpartition(".")
        self._table = table_named(schema or "public", name, "public").canonical

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        if operation.name == "vector.search":
            if "text" in payload and "vector" in payload:
                raise InvalidArguments("Give either text or a vector to search for, not both.")
            self._check_source(payload)
            self._require_column("metadata", payload.get("filter"))
            payload = {**payload, "top_k": int(payload.get("top_k", DEFAULT_TOP_K))}
        elif operation.name == "vector.upsert":
            if len(set(map(as_text, _ids(payload)))) < len(payload["items"]):
                raise InvalidArguments("Two items have the same id.")
            for item in payload["items"]:
                self._check_source(item)
                self._require_column("metadata", item.get("metadata"))
                self._require_column("text", "vector" in item and item.get("text"))
        return Request(operation, payload, (f"table:{self._table}",))

    async def connect(self) -> None:
        if self._database.target.dialect != "postgres":
            raise Misconfigured("The connector's url must start with postgresql://.")

    async def execute(self, request: Request, context: Context) -> Result:
        payload, deadline = request.payload, monotonic() + context.timeout
        if request.operation.name == "vector.delete":
            count = await self._write(self._queries.delete(payload["ids"]), payload, context, deadline)
            return Result({"deleted": count})
        items = await self._embedded(payload.get("items", [payload]), context.timeout * _EMBEDDING_SHARE)
        if request.operation.name == "vector.search":
            return await self._search(items[0], deadline)
        return Result(
            {"upserted": await self._write(self._queries.upsert(items), payload, context, deadline)}
        )

    async def preview(self, request: Request, context: Context) -> Json:
        if request.operation.effect == "read":
            return None
        await self._database.read(
            self._queries.existing(_ids(request.payload)), found := Rows(), context.timeout
        )
        fields, items = list(self._queries.fields), request.payload.get("items", [])
        # Rows that are replaced come first and in the same order, so that before and after line up.
        places = {as_text(row[0]): place for place, row in enumerate(found.values)}
        items = sorted(items, key=lambda item: places.get(as_text(item["id"]), len(places)))
        return {
            "table": self._table,
            "count": len(items or found.values),
            "columns": fields,
            "before": [{field: shortened(row[field]) for field in fields} for row in found.objects()],
            "after": [
                {field: shortened(({"metadata": {}} | item).get(field)) for field in fields} for item in items
            ],
            "fingerprint": _fingerprint(found),
        }

    async def probe(self) -> Probe:
        probe = await self._database.probe()
        if probe.credential == "refused":
            return probe
        try:
            await self._database.read(self._queries.sample(), sample := Rows(), PROBE_SECONDS)
        except Rejected as error:
            raise Misconfigured(
                f"The table {self.settings.table} cannot be searched. {error.message}"
            ) from None
        stored = sample.values[0][0] if sample.values else None
        if self._embeddings:
            try:
                [vector] = await self._embeddings.embed(["probe"], PROBE_SECONDS * _EMBEDDING_SHARE)
            except CredentialRefused as error:
                return Probe(error.message, "refused")
            if stored and stored != len(vector):
                mismatch = (
                    f"The model's vectors have {len(vector)} dimensions, but the table's have {stored}."
                )
                return replace(probe, warnings=(*probe.warnings, mismatch))
        return probe

    def pool(self) -> tuple[int, int]:
        return self._database.pool.in_use, self._database.pool.capacity

    async def close(self) -> None:
        self._database.pool.close()
        if self._embeddings:
            await self._embeddings.close()

    def _check_source(self, item: JsonObject) -> None:
        if "vector" in item:
            if self.settings.metric == "cosine" and not any(item["vector"]):
                raise InvalidArguments("A vector of zeros has no direction, so nothing is similar to it.")
        elif self._embeddings is None:
            raise InvalidArguments("This connector has no embeddings endpoint, so give a vector.")
        elif "text" not in item:
            raise InvalidArguments("Give text or a vector.")

    def _require_column(self, field: str, given: Json) -> None:
        if given and field not in self._queries.fields:
            raise InvalidArguments(f"This connector stores no {field}.")

    async def _embedded(self, items: list[JsonObject], timeout: float) -> list[JsonObject]:
        texts = [item["text"] for item in items if "vector" not in item]
        vectors = iter(await self._embeddings.embed(texts, timeout) if texts and self._embeddings else ())
        return [item if "vector" in item else {**item, "vector": next(vectors)} for item in items]

    async def _search(self, asked: JsonObject, deadline: float) -> Result:
        # An approximate index filters only the few candidates that it finds, and so can come up short.
        for exact in (False, True):
            query = self._queries.search(
                asked["vector"], asked["top_k"], asked.get("filter", {}), exact=exact
            )
            await self._database.read(query, rows := Rows(asked["top_k"]), deadline - monotonic())
            if rows.truncated or len(rows.values) == asked["top_k"]:
                break
        return Result({"matches": rows.objects(), "count": len(rows.values)}, partial=rows.truncated)

    async def _write(self, query: Query, payload: JsonObject, context: Context, deadline: float) -> int:
        approved = approved_fingerprint(context)

        async def work(session: Session) -> int:
            if approved is None:
                return await session.run(query, Rows())
            await session.run(self._queries.existing(_ids(payload)), found := Rows())
            with suppress(Conflict):
                if _fingerprint(found) == approved:
                    return await session.run(query, Rows())
            raise TargetChanged("The items have changed since they were approved, so nothing was written.")

        return await self._database.write(work, deadline - monotonic(), isolated=approved is not None)


def _ids(payload: JsonObject) -> list[Json]:
    return payload.get("ids") or [item["id"] for item in payload["items"]]


def _fingerprint(rows: Rows) -> str:
    return sha256(dumps(rows.values)).hexdigest()
