"""The `audit` section of the configuration file."""

from connectors import Model


class AuditPolicy(Model):
    """How long the ledger keeps bodies, and where its checkpoints go."""
