"""Bearer tokens: agents' keys and people's tokens. Only a digest of each is kept."""

import hashlib
import re
import secrets
import string

AGENT_KEY = "ark_"
PERSONAL_TOKEN = "arp_"
PREFIX_LENGTH = 12
PATTERN = re.compile(r"ar[kp]_[A-Za-z0-9]{44}")


def generate(kind: str) -> str:
    return kind + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(44))


def digest(token: str) -> str:
    # A token has over 200 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
