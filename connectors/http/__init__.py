"""The `http` driver: REST, XML and GraphQL APIs."""

from connectors.http.driver import HttpDriver

__all__ = ["HttpDriver"]
