"""What an admin writes for an MCP connector."""

import re
import shlex
from typing import Self

from pydantic import Field, model_validator

from connectors import HostAccess, JsonObject, Model, SecretMap, SecretUrl, Settings
from connectors.http.auth import Auth, Tls
from connectors.http.fields import WebUrl, access_to, header_name


class McpSettings(Settings):
    url: WebUrl | None = None
    """The server's streamable HTTP endpoint, such as https://tools.example.com/mcp."""
    auth: Auth | None = None
    """How the gateway proves itself to the URL."""
    headers: SecretMap = Field(default_factory=dict)
    """Headers for every request to the URL."""
    tls: Tls | None = None
    """A private certificate authority, or a client certificate."""
    command: str | None = Field(None, min_length=1)
    """Instead of a URL, a program that speaks MCP on standard input and output. No shell reads it."""
    args: tuple[str, ...] = ()
    """The program's arguments. They are shown to admins, so put credentials in `env`."""
    env: SecretMap = Field(default_factory=dict)
    """The program's environment, beside HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    directory: str | None = None
    """The program's working folder. By default it gets an empty one."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("give either url or command")
        foreign = ("args", "env", "directory") if self.url else ("auth", "headers", "tls")
        if given := [name for name in foreign if getattr(self, name)]:
            raise ValueError(f"{given[0]} does not go with {'url' if self.url else 'command'}")
        for name in self.headers:
            header_name(name)
        if not all(re.fullmatch(r"[^=\0]+", name) for name in self.env):
            raise ValueError("a variable's name cannot be empty or hold =")
        if self.url and SecretUrl.parse(self.url).source != "plain":
            raise ValueError("a URL is shown to people: give its key under auth, as an api_key in the query")
        return self

    def address(self) -> str:
        if self.url:
            return " ".join(self._urls())
        # A variable such as NODE_OPTIONS or API_URL decides what runs and where credentials go.
        variables = [
            f"{name}={value.reference if value.source == 'plain' else '...'}"
            for name, value in sorted(self.env.items())
        ]
        line = shlex.join([*variables, self.command or "", *self.args])
        return f"{line} (in {self.directory})" if self.directory else line

    def host_access(self) -> list[HostAccess]:
        access = [HostAccess("path", self.directory)] if self.directory else []
        if self.url is None:
            access.append(HostAccess("command", self.address()))
        return access + [access_to(url) for url in self._urls()]

    def _urls(self) -> list[str]:
        return [self.url, *(self.auth.urls() if self.auth else [])] if self.url else []


class McpBinding(Model):
    tool: str = Field(min_length=1)
    """The tool's name on the server."""
    annotations: JsonObject = Field(default_factory=dict)
    """What the server claims about the tool, such as `readOnlyHint`. A suggestion; nothing acts on it."""
