"""The unary methods of a gRPC server, found by reflection or in a descriptor set."""

from connectors.grpc.driver import GrpcDriver

__all__ = ["GrpcDriver"]
