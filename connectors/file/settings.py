import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from connectors import DriverError, HostAccess, Secret, Settings
from connectors.file import paths

_S3_ROOT = re.compile(r"s3://([A-Za-z0-9][A-Za-z0-9._-]{1,254})(?:/(.*))?")
_ENDPOINT = re.compile(r"https?://(\{bucket\}\.)?([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?")


class FileSettings(Settings):
    root: str
    """An absolute path on the gateway's machine, or s3://BUCKET or s3://BUCKET/FOLDER."""
    forbidden_paths: list[str] = []
    """Files and folders under the root that are neither listed nor reached, such as `private` or `*.key`.
    `*` matches anything, slashes too, and case is ignored."""
    max_bytes: int = Field(1_000_000, ge=1000, le=100_000_000)
    """The most that one call writes to a file, reads from it, or searches in it."""
    endpoint: str | None = None
    """For S3 other than Amazon's, such as https://minio.internal:9000. Write https://{bucket}.HOST for a
    service that wants the bucket in the host name."""
    region: str = Field("us-east-1", pattern="^[A-Za-z0-9_-]+$")
    """For S3: the bucket's region."""
    access_key_id: Secret | None = None
    """For S3. Without one, requests are anonymous: the gateway's own cloud identity is never used."""
    secret_access_key: Secret | None = None
    """For S3: the access key's secret."""
    session_token: Secret | None = None
    """For S3: the token that comes with a temporary access key."""

    @field_validator("root")
    @classmethod
    def _usable_root(cls, root: str) -> str:
        s3 = _S3_ROOT.fullmatch(root)
        if not (s3 or root.startswith(("/", "~/"))) or "\0" in root:
            raise ValueError("write an absolute path, or s3://BUCKET[/FOLDER]")
        if s3:
            try:
                paths.canonical(s3[2] or "")
            except DriverError as error:
                raise ValueError(error.message) from None
        return root

    @field_validator("endpoint")
    @classmethod
    def _usable_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint and (not _ENDPOINT.fullmatch(endpoint) or urlsplit(endpoint).port == 0):
            raise ValueError("write http://HOST[:PORT] or https://HOST[:PORT]")
        return endpoint or None

    @model_validator(mode="after")
    def _s3_settings_agree(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("give access_key_id and secret_access_key together")
        if self.session_token and not self.access_key_id:
            raise ValueError("session_token needs access_key_id")
        if (self.endpoint or self.access_key_id) and not self.bucket():
            raise ValueError("endpoint and access keys go with an s3:// root")
        return self

    def bucket(self) -> tuple[str, str] | None:
        """The URL of the bucket and the folder in it; None for a local root."""
        s3 = _S3_ROOT.fullmatch(self.root)
        if s3 is None:
            return None
        name, folder = s3[1], paths.canonical(s3[2] or "")
        amazon = f"s3.{self.region}.amazonaws.com{'.cn' if self.region.startswith('cn-') else ''}"
        # Amazon's wildcard certificate does not cover a bucket with a dot in its name.
        default = f"https://{amazon}" if "." in name else f"https://{{bucket}}.{amazon}"
        endpoint = (self.endpoint or default).rstrip("/")
        return endpoint.replace("{bucket}", name) if "{bucket}" in endpoint else f"{endpoint}/{name}", folder

    def address(self) -> str:
        bucket = self.bucket()
        return "/".join(bucket) if bucket else self.root

    def host_access(self) -> list[HostAccess]:
        bucket = self.bucket()
        if bucket is None:
            return [HostAccess("path", self.root)]
        return [HostAccess("address", urlsplit(bucket[0]).hostname or "")]
