"""What can be checked of deploy/ without a Docker engine or a running systemd."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from reach_admin.cli.commands.serving import start
from reach_admin.cli.supervisor import DRAIN_SECONDS
from tests.support.servers import free_port, program

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE, COMPOSE, UNIT = (
    (ROOT / "deploy" / name).read_text() for name in ("Dockerfile", "compose.yaml", "agent-reach.service")
)
SERVICE = yaml.safe_load(COMPOSE)["services"]["gateway"]


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.M)


def test_the_image_is_given_all_that_the_wheel_is_built_from():
    copied = {name for line in instructions("COPY") if "--from" not in line for name in line.split()[:-1]}
    packaged = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    assert copied == {"pyproject.toml", "uv.lock", PROJECT["project"]["readme"], *packaged}


def test_the_image_has_one_python_and_it_is_supported():
    [version] = {re.match(r"python:([\d.]+)-slim", line)[1] for line in instructions("FROM")}
    assert version in SpecifierSet(PROJECT["project"]["requires-python"])


def test_the_image_listens_where_compose_publishes():
    command, *arguments = json.loads(*instructions("CMD"))
    options = start.make_context(command, arguments).params
    assert (command, options["host"]) == (start.name, "0.0.0.0")
    assert instructions("EXPOSE") == [str(options["port"])]
    assert SERVICE["ports"] == [f"127.0.0.1:8600:{options['port']}"]


def test_both_leave_time_to_drain_the_web_and_then_the_worker():
    assert int(SERVICE["stop_grace_period"].removesuffix("s")) > 2 * DRAIN_SECONDS
    assert int(re.search(r"TimeoutStopSec=(\d+)", UNIT)[1]) > 2 * DRAIN_SECONDS


@pytest.mark.parametrize(
    "variables", [{}, {"REACH_PUBLIC_URL": "https://reach.example.com", "SHOP_KEY": "k"}]
)
def test_compose_accepts_the_file_and_passes_variables_on(tmp_path, variables):
    shutil.copy(ROOT / "deploy/compose.yaml", tmp_path)
    if variables:
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    output = subprocess.check_output([program("docker-compose"), "config"], cwd=tmp_path)
    passed = yaml.safe_load(output)["services"]["gateway"]["environment"]
    assert {name: value for name, value in passed.items() if value} == variables


def test_the_health_check_tells_a_ready_gateway_from_none(gateway):
    _, _, *arguments = SERVICE["healthcheck"]["test"]

    def check(port):
        command = [sys.executable, *(one.replace("8600", str(port)) for one in arguments)]
        return subprocess.run(command, capture_output=True).returncode

    assert (check(gateway.port), check(free_port())) == (0, 1)


def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path):
    unit = tmp_path / "agent-reach.service"
    unit.write_text(UNIT.replace("/opt/agent-reach/bin", str(Path(sys.executable).parent)))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verified.stderr  # A misspelt setting is only a warning.
    subprocess.run([analyze, "security", "--offline=true", "--threshold=25", unit], check=True)
