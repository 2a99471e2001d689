"""What an admin configures."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator
from yarl import URL

from connectors.host import HostAccess
from connectors.secrets import Secret, SecretUrl
from connectors.sql.settings import DatabaseSettings, written_target

_NAME = r"^[^\x00]{1,63}$"


class VectorSettings(DatabaseSettings):
    url: SecretUrl
    """postgresql://USER:PASSWORD@HOST/DATABASE, where pgvector is installed."""
    table: str = Field(pattern=r"^([^.\x00]{1,63}\.)?[^.\x00]{1,63}$")
    """The table that holds the vectors, with its schema if that is needed."""
    id_column: str = Field(default="id", pattern=_NAME)
    """Its primary key, or another unique column."""
    vector_column: str = Field(default="embedding", pattern=_NAME)
    """Its vector or halfvec column."""
    text_column: str | None = Field(default="content", pattern=_NAME)
    """The column with the text that was embedded; null if there is none."""
    metadata_column: str | None = Field(default="metadata", pattern=_NAME)
    """The jsonb column that filters apply to; null if there is none."""
    metric: Literal["cosine", "l2", "inner_product"] = "cosine"
    """How closeness is measured. Choose the one that the table's index was built for."""
    embeddings_url: str | None = None
    """An OpenAI-compatible endpoint, such as https://llm.example.com/v1. Without one, agents send vectors."""
    embeddings_model: str | None = None
    """The model that made the table's vectors."""
    embeddings_key: Secret | None = None
    """The endpoint's API key, sent as a bearer token."""

    @field_validator("embeddings_url")
    @classmethod
    def _is_plain_http(cls, text: str | None) -> str | None:
        if text is not None:
            url = URL(text)
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError("the URL must start with http:// or https://")
            if url.user or url.password or url.query:
                raise ValueError("the URL takes no credentials and no query; use embeddings_key")
        return text

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        target = written_target(self.url)
        if target and target.dialect != "postgres":
            raise ValueError("url must start with postgresql://")
        if bool(self.embeddings_url) != bool(self.embeddings_model):
            raise ValueError("embeddings_url and embeddings_model go together")
        return self

    def address(self) -> str:
        return " ".join(filter(None, (super().address(), self.table, self.embeddings_url)))

    def host_access(self) -> list[HostAccess]:
        endpoint = [HostAccess("address", URL(self.embeddings_url).host or "")] if self.embeddings_url else []
        return [*super().host_access(), *endpoint]
