"""A server's services and messages, from reflection or from a descriptor set."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from connectors import Misconfigured, Unreachable
from connectors.grpc.channel import MAX_REPLY_BYTES, translate

Metadata = Sequence[tuple[str, str]]

_WELL_KNOWN = {
    f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2"
    for name in ("any", "descriptor", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
}
_PLUMBING = ("grpc.reflection.", "grpc.channelz.")


class Catalog:
    def __init__(self, files: Iterable[FileDescriptorProto], services: Iterable[str]) -> None:
        """Raises ValueError if the files do not fit together."""
        by_name = {file.name: file for file in files}
        for name, module in _WELL_KNOWN.items():
            by_name[name] = FileDescriptorProto.FromString(import_module(module).DESCRIPTOR.serialized_pb)
        self.pool = descriptor_pool.DescriptorPool()
        try:
            for name in TopologicalSorter({n: f.dependency for n, f in by_name.items()}).static_order():
                self.pool.Add(by_name[name])
            offered = [self.pool.FindServiceByName(name) for name in sorted(services)]
        except KeyError as error:
            raise ValueError(f"{error} is missing") from None
        except (TypeError, CycleError) as error:
            raise ValueError(str(error)) from None
        self.methods: dict[str, MethodDescriptor] = {
            f"{service.full_name}/{method.name}": method for service in offered for method in service.methods
        }
        self.comments = dict(pair for file in by_name.values() for pair in _comments(file))
        """By full name. Only a descriptor set made with `--include_source_info` has any."""
        self.undescribed: list[str] = []

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            with path.open("rb") as source:
                content = source.read(MAX_REPLY_BYTES + 1)
            if len(content) > MAX_REPLY_BYTES:
                raise ValueError("it is larger than 10 MiB")
            if not (files := FileDescriptorSet.FromString(content).file):
                raise ValueError("it is empty")
            return cls(files, [_joined(file.package, each.name) for file in files for each in file.service])
        except (OSError, DecodeError, ValueError) as error:
            raise Misconfigured(
                f"The descriptor set {path.name} cannot be used: {error}. "
                "Make it with protoc --include_imports --descriptor_set_out."
            ) from None

    @classmethod
    async def from_reflection(cls, channel: grpc.aio.Channel, metadata: Metadata) -> Self:
        # The two versions differ in name alone.
        for version in ("v1", "v1alpha"):
            reflection = _Reflection(channel, version, metadata)
            try:
                services = await reflection.read()
                catalog = cls(reflection.files.values(), services)
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    failure = translate(error, writes=False)
                    raise (Unreachable(failure.message) if failure.may_have_applied else failure) from None
            except (DecodeError, ValueError) as error:
                raise Misconfigured(
                    f"The server's reflection cannot be used: {error}. Give a descriptor_set."
                ) from None
            else:
                catalog.undescribed = reflection.undescribed
                return catalog
        raise Misconfigured("The gRPC server has no reflection. Switch it on, or give a descriptor_set.")


class _Reflection:
    """The package's own client blocks, and speaks only the older version."""

    def __init__(self, channel: grpc.aio.Channel, version: str, metadata: Metadata) -> None:
        # A stream of one question is a unary call on the wire, and only those report a status reliably.
        self._method: Any = channel.unary_unary(
            f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
            ServerReflectionRequest.SerializeToString,
            ServerReflectionResponse.FromString,
        )
        self._metadata = metadata
        self._size = 0
        self.files: dict[str, FileDescriptorProto] = {}
        self.undescribed: list[str] = []

    async def read(self) -> list[str]:
        """Gather the files, and return the names of the services that they describe."""
        [listing] = await self._ask([ServerReflectionRequest(list_services="*")])
        listed = {each.name for each in listing.list_services_response.service}
        services = sorted(name for name in listed if not name.startswith(_PLUMBING))
        answers = await self._ask([ServerReflectionRequest(file_containing_symbol=name) for name in services])
        self.undescribed = [n for n, a in zip(services, answers, strict=True) if a.HasField("error_response")]
        asked = set(_WELL_KNOWN)
        while missing := {n for file in self.files.values() for n in file.dependency} - {*self.files, *asked}:
            asked |= missing
            await self._ask([ServerReflectionRequest(file_by_filename=name) for name in missing])
        return [name for name in services if name not in self.undescribed]

    async def _ask(self, questions: list[ServerReflectionRequest]) -> list[ServerReflectionResponse]:
        calls = [self._method(question, metadata=tuple(self._metadata), timeout=30) for question in questions]
        try:
            answers = [await call for call in calls]
        finally:
            for call in calls:
                call.cancel()
        for answer in answers:
            self._keep(answer)
        return answers

    def _keep(self, answer: ServerReflectionResponse) -> None:
        for content in answer.file_descriptor_response.file_descriptor_proto:
            file = FileDescriptorProto.FromString(content)
            if self.files.setdefault(file.name, file) is file:
                self._size += len(content)
        if self._size > MAX_REPLY_BYTES:
            raise ValueError("it is larger than 10 MiB")


def _joined(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def _comments(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    for location in file.source_code_info.location:
        text = " ".join((location.leading_comments or location.trailing_comments).split())
        if text and location.path and len(location.path) % 2 == 0:
            # A path alternates the number of a repeated field and a position in it.
            node: Any = file
            name = file.package
            with suppress(KeyError, IndexError, TypeError, AttributeError):
                for number, position in zip(location.path[::2], location.path[1::2], strict=True):
                    node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[position]
                    name = _joined(name, node.name)
                yield name, text
