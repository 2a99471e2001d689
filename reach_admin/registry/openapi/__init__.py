"""Reads Swagger 2.0 and OpenAPI 3 documents into operations of an `http` connector. No Django here."""

from reach_admin.registry.openapi.reader import MAX_DOCUMENT_BYTES, Imported, read_document

__all__ = ["MAX_DOCUMENT_BYTES", "Imported", "read_document"]
