"""A real gRPC server for shop.proto, on threads of the test's own process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_reflection.v1alpha import reflection, reflection_pb2
from grpc_tools import protoc

TOKEN = "grpc-token-5f1c"


def compile_shop(folder, *flags):
    """The path of a descriptor set."""
    output = folder / "shop.binpb"
    includes = [f"-I{Path(__file__).parent}", f"-I{Path(grpc_tools.__file__).parent / '_proto'}"]
    assert protoc.main(["protoc", *includes, f"--descriptor_set_out={output}", *flags, "shop.proto"]) == 0
    return output


class Shop:
    def __init__(self, folder):
        self.pool = descriptor_pool.DescriptorPool()
        content = compile_shop(folder, "--include_imports").read_bytes()
        for file in descriptor_pb2.FileDescriptorSet.FromString(content).file:
            self.pool.Add(file)
        self.refunds = []
        self.failures = 0
        self.metadata = {}
        self.port = 0

    def settings(self, **changes):
        return {"host": "127.0.0.1", "port": self.port, "security": "none", "token": TOKEN, **changes}

    def message(self, name):
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(name))

    def echo(self, request, context):
        self.metadata = dict(context.invocation_metadata())
        if self.metadata.get("authorization") != f"Bearer {TOKEN}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "who are you?")
        return request

    def refund(self, request, context):
        self.refunds.append(self.message("shop.v1.Order").FromString(request))
        return b""

    def fail(self, request, context):
        self.failures += 1
        context.abort(grpc.StatusCode[self.message("shop.v1.Failure").FromString(request).code], "库存不足")

    def pad(self, request, context):
        size = self.message("google.protobuf.Int64Value").FromString(request).value
        return self.message("google.protobuf.StringValue")(value="x" * size).SerializeToString()

    @contextmanager
    def serving(self, version="v1alpha", credentials=None):
        """`version` is that of reflection, or None. Serving again uses the same port."""
        methods = {"Echo": self.echo, "Refund": self.refund, "Fail": self.fail, "Pad": self.pad}
        handlers = {name: grpc.unary_unary_rpc_method_handler(each) for name, each in methods.items()}
        services = [grpc.method_handlers_generic_handler("shop.v1.Orders", handlers)]
        if version:
            name = f"grpc.reflection.{version}.ServerReflection"
            describe = grpc.stream_stream_rpc_method_handler(
                reflection.ReflectionServicer(["shop.v1.Orders", name], self.pool).ServerReflectionInfo,
                reflection_pb2.ServerReflectionRequest.FromString,
                reflection_pb2.ServerReflectionResponse.SerializeToString,
            )
            services.append(grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": describe}))
        with ThreadPoolExecutor(4) as threads:
            self.server = server = grpc.server(threads, services)
            address = f"127.0.0.1:{self.port}"
            self.port = (
                server.add_secure_port(address, credentials)
                if credentials
                else server.add_insecure_port(address)
            )
            server.start()
            try:
                yield self
            finally:
                server.stop(0).wait()
