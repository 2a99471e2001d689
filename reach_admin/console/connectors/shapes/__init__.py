"""A JSON Schema as rows of named fields, to any depth, so that nobody has to write one."""

from reach_admin.console.connectors.shapes.form import ARGUMENTS, RESULT
from reach_admin.console.connectors.shapes.words import outline

__all__ = ["ARGUMENTS", "RESULT", "outline"]
