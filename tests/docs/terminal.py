"""Follows one page as a reader would, in a scratch folder, with every sample host and path made local."""

import base64
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from reach_admin.cli.postgres import binaries
from tests.support.gateway import Gateway
from tests.support.servers import eventually, program

SECRET = base64.b64encode(b"a secret of the manual's examples").decode()
# All that a block can run, so that none installs a package or touches a service of this machine.
_SYSTEM_PROGRAMS = ("cat", "chmod", "curl", "env", "grep", "head", "mkdir", "openssl", "tail")
_SAMPLE_HOST = r"(?:[\w-]+\.)+example\.com"
_SAMPLE_PATH = re.compile(r"(?<=[\s=\"'])/(?:srv|mnt|new|etc|var|opt|backups)/[\w./-]+")
_SERVES = re.compile(r"^([^#\n]*(?:agent-reach|\./run) (?:start|serve|demo)\b[^#\n]*).*", re.M)


class Terminal:
    def __init__(self, gateway, upstream, folder):
        self.gateway, self.upstream, self.folder = gateway, upstream, folder
        self.agent = None
        self.python_names = {}
        self.database_url = gateway.database_url
        self.servers = ExitStack()
        self._shell_gateway = gateway
        self._output = ""
        self._programs = folder / ".programs"
        self._programs.mkdir()
        for name in _SYSTEM_PROGRAMS:
            self.offer(name, program(name))
        self.offer("python", sys.executable)
        self.offer("psql", binaries() / "psql")
        self.offer("agent-reach", Path(sys.executable).with_name("agent-reach"))
        (folder / "run").symlink_to(self._programs / "agent-reach")
        (folder / ".curlrc").write_text('fail-with-body\nsilent\nshow-error\nconnect-to = "::127.0.0.1:"\n')

    def offer(self, name, *command):
        script = self._programs / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        script.chmod(0o755)

    def close(self):
        self.servers.close()
        if self._shell_gateway is not self.gateway:
            self._shell_gateway.stop()

    def run(self, block):
        runner = getattr(self, f"_run_{block.language}", None)
        assert runner, "Name a language that is run, or follow it by: _Not run with the examples: REASON._"
        runner(block)

    def local(self, text):
        """The text with the mocks' addresses for its samples. It fails if any other address is left."""
        own, mock = (url.removeprefix("http://") for url in (self._shell_gateway.url, self.upstream.url))
        text = re.sub(r"(localhost|127\.0\.0\.1):8600", own, text).replace("0.0.0.0", "127.0.0.1")
        host_and_port = rf"\1host: 127.0.0.1\n\1port: {mock.partition(':')[2]}\n"
        text = re.sub(rf"( +)host: {_SAMPLE_HOST}\n( +port: .*\n)?", host_and_port, text)
        # The public URL only goes into links and checks, and is never dialled.
        text = re.sub(rf"(?<!PUBLIC_URL=)https://{_SAMPLE_HOST}(:\d+)?", f"http://{mock}", text)
        text = re.sub(rf"(?<!PUBLIC_URL=https://)(?<![\w.-]){_SAMPLE_HOST}(:\d+)?", mock, text)
        dialled = re.sub(r"\s# .*|PUBLIC_URL=\S+", "", text)
        addresses = re.findall(r"(?<!s3)://(?:[^\s/@]*@)?([^\s/\"';,}]+)", dialled)
        assert set(addresses) <= {own, mock}, "Write hosts as NAME.example.com or localhost:8600."
        return _SAMPLE_PATH.sub(self._local_path, text)

    def _local_path(self, found):
        path = self.folder / found[0][1:]
        path.parent.mkdir(parents=True, exist_ok=True)
        return str(path)

    def _variables(self):
        return {
            "REACH_URL": self._shell_gateway.url,
            "REACH_API_KEY": self.agent.token,
            "TOKEN": self.gateway.admin.token,
        }

    def _shell(self, script, **options):
        environment = {"PATH": str(self._programs), "CURL_HOME": str(self.folder), "PYTHONUTF8": "1"}
        # What one block exports holds in the next.
        carried = "[ ! -f .exported ] || . ./.exported; trap 'export -p > .exported' EXIT\n"
        return subprocess.Popen(
            [program("bash"), "-euo", "pipefail", "-c", carried + script],
            cwd=self.folder,
            env={**self._shell_gateway.environment, **self._variables(), **environment},
            encoding="utf-8",
            **options,
        )

    def _finish(self, script):
        assert not _SERVES.search(script), "Only the last line of a `sh` block can start a server."
        shell = self._shell(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self._output, errors = shell.communicate("y\n")
        assert shell.returncode == 0, f"{self._output}\n{errors}"
        return self._output

    def _run_sh(self, block):
        if len(_SERVES.findall(block.text)) != 1 or not _SERVES.match(block.text.splitlines()[-1]):
            self._finish(self.local(block.text))
            return
        # As in a terminal that is left open. The rest of the page's commands use this new installation.
        self.close()
        home = self.folder / block.place.rpartition(":")[2]
        own = self._shell_gateway = Gateway(home, **{**self.gateway.environment, "REACH_HOME": str(home)})
        (self.folder / ".exported").unlink(missing_ok=True)
        script = _SERVES.sub(rf"exec env \1 --port {own.port}", self.local(block.text))
        with own.log.open("w") as log:
            own.process = self._shell(script, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        eventually(lambda: own.process.poll() is not None or own.is_ready(), seconds=150)
        assert own.process.poll() is None, own.log.read_text()

    def _run_console(self, block):
        """Each line shown must be printed, in order. Numbers and spacing may differ, and … is anything."""
        for step in re.split(r"^\$ ", self.local(block.text), flags=re.M)[1:]:
            command, *shown = step.splitlines()
            printed = iter(_loosely(self._finish(command)).splitlines())
            for line in shown:
                pattern = re.escape(_loosely(line)).replace("…", ".*")
                assert any(re.fullmatch(pattern, one) for one in printed), (
                    f"{line}\nis not in\n{self._output}"
                )

    def _run_python(self, block):
        with patch.dict(os.environ, {**self.gateway.environment, **self._variables()}):
            exec(compile(self.local(block.text), block.place, "exec"), self.python_names)

    def _run_sql(self, block):
        (self.folder / "block.sql").write_text(self.local(block.text), "utf-8")
        self._finish(f"psql -X -v ON_ERROR_STOP=1 -f block.sql {shlex.quote(self.database_url)}")

    def _run_yaml(self, block):
        text, file = self.local(block.text), self.folder / (block.file or "block.yaml")
        file.write_text(text, "utf-8")
        if block.file == "prometheus.yml":
            subprocess.run([program("promtool"), "check", "config", "--syntax-only", file], check=True)
        elif "command:" in text:  # The admin API refuses these.
            self._finish(f"agent-reach apply {file.name}")
        else:
            # A named file is for the page's own commands to apply.
            response = self.gateway.admin.post("config", config=text, dry_run=bool(block.file))
            assert response.status_code == 200, response.text
            self.gateway.settle()

    def _run_nginx(self, block):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(
            f"""pid nginx.pid; events {{}}
            http {{ access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{ listen unix:nginx.socket; {self.local(block.text)} }} }}"""
        )
        command = [program("nginx"), "-t", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        subprocess.run(command, cwd=self.folder, check=True)

    def _run_json(self, block):
        """A sample, which must parse. Straight after a command, it has only fields that were printed."""
        shown = json.loads(block.text)
        if block.follows_a_block and self._output:
            assert _fields(shown) <= _fields(json.loads(self._output))
        servers = json.loads(self.local(block.text))["mcpServers"] if "mcpServers" in shown else {}
        for server in servers.values():
            headers = {
                name: text.replace("KEY", self.agent.token) for name, text in server["headers"].items()
            }
            headers["Accept"] = "application/json, text/event-stream"
            asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            assert "orders__refund" in self.gateway.http.post(server["url"], headers=headers, json=asked).text


def _loosely(text):
    return re.sub(r"^ | $", "", re.sub(r" +", " ", re.sub(r"\d[\d,.]*", "0", text)), flags=re.M)


def _fields(value, path=""):
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(_fields(inner, f"{path}.{name}") for name, inner in items))
