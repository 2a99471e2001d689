import re
import time

from connectors import (
    Builtin,
    Context,
    CredentialRefused,
    Driver,
    Forbidden,
    InvalidArguments,
    Json,
    JsonObject,
    Operation,
    Probe,
    Request,
    Result,
    jsontext,
    placeholders,
    wildcards,
)
from connectors.queue.broker import Broker, Link, Message
from connectors.queue.settings import QueueBinding, QueueSettings

_PROBE_TIMEOUT = 10
_LONGEST_NAME = 255
_MOST_HEADER_BYTES = 16_384
# RabbitMQ delivers to the further queues that CC and BCC name. The others are the gateway's to set.
_RESERVED_HEADER = re.compile(r"b?cc|traceparent|x-reach-.*", re.I | re.S)

_PUBLISH = Builtin(
    "Publish one message, either to a queue or to an exchange, and wait until the broker confirms it.",
    "write",
    {
        "type": "object",
        "properties": {
            "queue": {"type": "string", "minLength": 1, "description": "The queue. Give this or `exchange`."},
            "exchange": {"type": "string", "minLength": 1, "description": "The exchange."},
            "routing_key": {"type": "string", "description": "For an exchange: such as `order.paid`."},
            "message": {
                "type": ["string", "number", "boolean", "object", "array"],
                "description": "A string is sent as text, and anything else as JSON.",
            },
            "headers": {
                "type": "object",
                "additionalProperties": {"type": "string"},
                "description": "Message headers.",
            },
        },
        "required": ["message"],
        "additionalProperties": False,
    },
)


class QueueDriver(Driver[QueueSettings]):
    title = "Message queue (RabbitMQ)"
    settings_model = QueueSettings
    binding_model = QueueBinding
    builtins = {"queue.publish": _PUBLISH}

    _broker: Broker | None = None

    def check(self, operation: Operation) -> None:
        binding: QueueBinding = operation.binding
        if operation.effect != "write":
            raise ValueError("publishing is a write")
        arguments = operation.input.get("properties", {})
        for name in placeholders.names([binding.routing_key, binding.message, binding.headers]):
            if name not in arguments and name.partition(".")[0] not in arguments:
                raise ValueError(f"the placeholder {{{name}}} is not an argument of the operation")
        try:
            self._message(binding.queue, binding.exchange, binding.routing_key, "", binding.headers)
        except InvalidArguments as error:
            raise ValueError(error.message) from None

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        binding: QueueBinding | None = operation.binding
        if binding is None:
            return self._prepare_generic(operation, payload)
        message = self._message(
            binding.queue,
            binding.exchange,
            placeholders.fill(binding.routing_key, payload),
            payload if binding.message is None else placeholders.fill_json(binding.message, payload),
            {name: placeholders.fill(value, payload) for name, value in binding.headers.items()},
        )
        return Request(operation, payload, plan=message)

    def _prepare_generic(self, operation: Operation, payload: JsonObject) -> Request:
        if ("queue" in payload) == ("exchange" in payload):
            raise InvalidArguments("Give either `queue` or `exchange`.")
        if "queue" in payload and payload.get("routing_key"):
            raise InvalidArguments("`routing_key` goes with `exchange`.", argument="routing_key")
        kind = "queue" if "queue" in payload else "exchange"
        allowed = self.settings.queues if kind == "queue" else self.settings.exchanges
        # amq.default is another name for the exchange that reaches every queue.
        if not wildcards.matches_any(allowed, payload[kind]) or payload[kind] == "amq.default":
            raise Forbidden(
                f"This connector does not publish to the {kind} {payload[kind]}.", allowed=allowed
            )
        if kind == "exchange":
            payload = {"routing_key": ""} | payload
        message = self._message(
            payload.get("queue", ""),
            payload.get("exchange", ""),
            payload.get("routing_key", ""),
            payload["message"],
            payload.get("headers", {}),
        )
        for declared in self.operations.values():
            if declared.binding and _covers(declared.binding, message):
                raise Forbidden(f"Use the operation {declared.name} for this.", operation=declared.name)
        return Request(operation, payload, (f"{kind}:{payload[kind]}",), message)

    def _message(
        self, queue: str, exchange: str, key: str, content: Json, headers: dict[str, str]
    ) -> Message:
        for name in (queue, exchange, key, *headers):
            if len(name.encode()) > _LONGEST_NAME or not name.isprintable():
                raise InvalidArguments(
                    f"A queue, exchange, routing key or header name has at most {_LONGEST_NAME} bytes, "
                    "and no control characters."
                )
        if reserved := [name for name in headers if _RESERVED_HEADER.fullmatch(name)]:
            raise InvalidArguments(f"The header {reserved[0]} cannot be set.", argument="headers")
        if len(jsontext.dumps(headers)) > _MOST_HEADER_BYTES:
            raise InvalidArguments(f"The headers are over {_MOST_HEADER_BYTES} bytes.", argument="headers")
        body = jsontext.as_text(content).encode()
        if len(body) > self.settings.max_bytes:
            raise InvalidArguments(
                f"The message has {len(body)} bytes; the limit is {self.settings.max_bytes}."
            )
        content_type = "text/plain" if isinstance(content, str) else "application/json"
        return Message(exchange, queue or key, body, content_type, headers)

    def describe(self, request: Request) -> Json:
        message: Message = request.plan
        content = {"content_type": message.content_type, "headers": message.headers}
        return _destination(message) | content | {"body": message.body.decode()}

    async def connect(self) -> None:
        self._connected()

    async def execute(self, request: Request, context: Context) -> Result:
        origin = {
            "x-reach-agent": context.agent,
            "x-reach-on-behalf-of": context.on_behalf_of,
            "traceparent": context.traceparent,
        }
        headers = {name: value for name, value in origin.items() if value}

        def publish(link: Link) -> None:
            link.publish(request.plan, headers, message_id=context.call_id, timestamp=int(time.time()))

        await self._connected().run(publish, context.timeout)
        return Result(_destination(request.plan) | {"message_id": context.call_id})

    async def probe(self) -> Probe:
        bindings = [operation.binding for operation in self.operations.values() if operation.binding]
        named = {
            "queue": {*self.settings.queues, *(binding.queue for binding in bindings)},
            "exchange": {*self.settings.exchanges, *(binding.exchange for binding in bindings)},
        }
        destinations = [
            (kind, name) for kind in named for name in sorted(named[kind]) if name and "*" not in name
        ]

        def look(link: Link) -> Probe:
            server = link.server()
            faults = tuple(filter(None, (link.fault(kind, name) for kind, name in destinations)))
            return Probe(f"{server.get('product', 'AMQP')} {server.get('version', '')}", "accepted", faults)

        try:
            return await self._connected().run(look, _PROBE_TIMEOUT)
        except CredentialRefused as refusal:
            return Probe(refusal.message, "refused")

    def pool(self) -> tuple[int, int]:
        return self._broker.in_use() if self._broker else 0, self.settings.pool_size

    async def close(self) -> None:
        broker, self._broker = self._broker, None
        if broker:
            await broker.close()

    def _connected(self) -> Broker:
        if self._broker is None:
            self._broker = Broker(self.settings, self.host)
        return self._broker


def _covers(binding: QueueBinding, message: Message) -> bool:
    if not message.exchange:
        return binding.queue == message.routing_key
    anything = dict.fromkeys(placeholders.names(binding.routing_key), "*")
    keys = placeholders.fill(binding.routing_key, anything) or "*"  # without a key, as for a fanout exchange
    return binding.exchange == message.exchange and wildcards.matches(keys, message.routing_key)


def _destination(message: Message) -> JsonObject:
    if message.exchange:
        return {"exchange": message.exchange, "routing_key": message.routing_key}
    return {"queue": message.routing_key}
