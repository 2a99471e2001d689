"""The driver on the plugins page, installed as its author would install it."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from connectors import Misconfigured, kinds
from tests.support.contract import Call, DriverContract, Target, call, connected
from tests.support.servers import missing, program

PAGE = Path(__file__).parents[2] / "docs" / "connectors" / "plugins.md"


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not find_spec("hatchling"):
        missing("hatchling is not installed")
    project, site = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site")
    (project / "reach_notes.py").write_text(example("python"))
    (project / "pyproject.toml").write_text(example("toml"))
    install = [program("uv"), "pip", "install", "--python", sys.executable, "--target", site, project]
    subprocess.run([*install, "--offline", "--no-cache", "--no-build-isolation"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        kinds._entry_points.cache_clear()
        yield
    kinds._entry_points.cache_clear()
    kinds.driver_class.cache_clear()
    sys.modules.pop("reach_notes", None)


def test_the_example_is_short():
    assert len(example("python").splitlines()) < 40


async def test_the_example_is_found_and_called(installed, tmp_path):
    connector = yaml.safe_load(example("yaml"))["connectors"]["team-notes"]
    assert {connector["kind"], "http"} <= set(kinds.kinds())
    async with connected(connector["kind"], connector["settings"] | {"folder": str(tmp_path)}) as driver:
        result = await call(driver, connector["builtins"][0], {"topic": "returns", "text": "退货"})
    assert (tmp_path / result.data["file"]).read_text("utf-8") == "退货"


@pytest.mark.usefixtures("installed")
class TestContract(DriverContract):
    kind = "notes"

    @pytest.fixture
    def target(self, tmp_path):
        return Target(
            settings=lambda port: {"folder": str(tmp_path)},
            dead_settings={"folder": str(tmp_path / "gone")},
            write=lambda n: Call("notes.add", {"topic": "returns", "text": str(n)}, ["topic:returns"]),
            written=lambda: len(list(tmp_path.iterdir())),
        )


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(Misconfigured, match=r"no kind 'reddis'.*queue, redis"):
        kinds.driver_class("reddis")


def in_a_new_process(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_a_missing_extra_says_how_to_install_it():
    hide = "import sys; sys.modules['redis'] = None"
    run = in_a_new_process(f"{hide}; from connectors.kinds import driver_class; driver_class('redis')")
    assert "needs the module redis. Install agent-reach again" in run.stderr
    assert "pip install '.[redis]' or uv tool install '.[redis]'" in run.stderr


def test_listing_the_kinds_imports_no_driver():
    run = in_a_new_process("import sys; from connectors.kinds import kinds; kinds(); print(*sys.modules)")
    loaded = set(run.stdout.split())
    assert "connectors.kinds" in loaded
    assert not loaded & {"django", "redis", "kombu", *(f"connectors.{kind}" for kind in kinds.kinds())}
