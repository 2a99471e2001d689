"""The settings of a Standard Webhook that we send."""

import base64
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from connectors.secrets import Secret

WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://[^\s@/]+(/\S*)?$")]
SHORTEST_SIGNING_KEY = 16


def signing_key(secret: str) -> bytes:
    """The bytes that a Standard Webhooks library takes from a secret."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < SHORTEST_SIGNING_KEY:
        raise ValueError(
            f"a signing secret is {SHORTEST_SIGNING_KEY} or more bytes in base64, "
            "such as `openssl rand -base64 32` prints"
        )
    return key


def _can_sign(secret: Secret) -> Secret:
    if secret.source == "secret":
        signing_key(secret.reference)
    return secret


SigningSecret = Annotated[Secret, AfterValidator(_can_sign)]
