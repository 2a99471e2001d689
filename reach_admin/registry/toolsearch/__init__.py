"""Finding tools by task, in English and Chinese, without a model."""

from reach_admin.registry.toolsearch.index import Document, Index

__all__ = ["Document", "Index"]
