"""Turns a JSON Schema into a form, and what is posted back into a document."""

from reach_admin.console.schemaforms.form import SchemaForm
from reach_admin.console.schemaforms.schemas import schema_of, tuned, without

__all__ = ["SchemaForm", "schema_of", "tuned", "without"]
