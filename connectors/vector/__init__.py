"""Similarity search over one pgvector table."""

from connectors.vector.driver import VectorDriver

__all__ = ["VectorDriver"]
