"""One real gateway serves each test process. Tests keep apart by using names of their own."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

from reach_admin.cli.installation import close_django, set_up_django
from tests.support.gateway import Gateway
from tests.support.orders import Shop
from tests.support.upstream import Upstream

for name in [name for name in os.environ if name.startswith("REACH_") and name != "REACH_TEST_TOOLS"]:
    del os.environ[name]
HOME = Path(tempfile.mkdtemp(prefix="reach-test-"))
os.environ["REACH_HOME"] = str(HOME)
# Playwright and pytest-asyncio leave an event loop on the thread from which tests use the ORM.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
set_up_django()


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session")
def gateway():
    """Shared, with two web workers. The ORM in the test process reads and writes its database."""
    with Gateway(HOME).running() as running:
        # Or they would go to the ports of finished tests' upstreams, which later tests reuse.
        running.apply(health={"probes": False})
        yield running
        close_django()


@pytest.fixture
def own_gateway(tmp_path):
    """Not yet started, for a test that stops, breaks or reconfigures a whole installation."""
    gateway = Gateway(tmp_path / "home")
    yield gateway
    gateway.stop()


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


@pytest.fixture
def shop(gateway, upstream):
    """Makes a `Shop` on the shared gateway."""
    return partial(Shop, gateway, upstream)
