"""Amazon's Signature Version 4, for S3.

S3 libraries bring their own HTTP client, which would resolve names and follow redirects past the egress
guard, and they look for credentials in the gateway's environment.
"""

import hashlib
import hmac
from datetime import datetime

from yarl import URL


def signed(
    method: str,
    url: URL,
    headers: dict[str, str],
    body: bytes,
    key: tuple[str, str],
    region: str,
    now: datetime,
) -> dict[str, str]:
    """The lower-case headers with a signature. The URL must be encoded as S3 wants, with a sorted query."""
    key_id, secret = key
    moment, digest = f"{now:%Y%m%dT%H%M%SZ}", hashlib.sha256(body).hexdigest()
    added = {"host": url.host_port_subcomponent or "", "x-amz-content-sha256": digest, "x-amz-date": moment}
    headers = dict(sorted((headers | added).items()))
    names = ";".join(headers)
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    request = "\n".join((method, url.raw_path, url.raw_query_string, lines, names, digest))
    scope = f"{moment[:8]}/{region}/s3/aws4_request"
    statement = "\n".join(("AWS4-HMAC-SHA256", moment, scope, hashlib.sha256(request.encode()).hexdigest()))
    signature = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), statement):
        signature = hmac.digest(signature, part.encode(), "sha256")
    proof = f"Credential={key_id}/{scope},SignedHeaders={names},Signature={signature.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}
