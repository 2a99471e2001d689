"""The configuration file as a whole."""

from pydantic import Field

from reach_admin.access.specs import AgentSpec, RoleSpec
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.specs import ConnectorSpec, Name


class Configuration(InstallationSpec):
    connectors: dict[Name, ConnectorSpec] = Field(default_factory=dict)
    """The registered systems."""
    roles: dict[Name, RoleSpec] = Field(default_factory=dict)
    """Sets of rules that agents share."""
    agents: dict[Name, AgentSpec] = Field(default_factory=dict)
    """The callers."""
