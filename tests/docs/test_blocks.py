"""Every fenced block of the manual runs from its own text, or says on the page why it cannot."""

import re
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.docs import given
from tests.docs.pages import PAGES, Block, blocks
from tests.docs.terminal import Terminal
from tests.support.gateway import Gateway
from tests.support.upstream import Upstream

ONLY_SHOWN = {"text", "mermaid"}
# These need servers or a build of their own, so another test reads them from the page.
RUN_ELSEWHERE = {
    "docs/connectors/plugins.md": {"python", "toml", "yaml"},  # tests/connectors/test_plugin.py
    "docs/examples/README.md": {"console"},  # tests/examples/test_examples.py
}


def to_run(page):
    left_out = ONLY_SHOWN | RUN_ELSEWHERE.get(page, set())
    return [block for block in blocks(page) if not block.excused and block.language not in left_out]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """Not the shared one: the examples use fixed names, prune, pause and rotate the secret key."""
    folder = tmp_path_factory.mktemp("manual")
    with Upstream() as upstream:
        upstream.on("GET", given.ORDER)
        with Gateway(folder / "home", **given.secrets(upstream, folder)).running(workers=1) as gateway:
            gateway.admin = gateway.person("admin", "approver", name="reader")
            yield SimpleNamespace(gateway=gateway, upstream=upstream)


@pytest.fixture
def terminal(installation, tmp_path):
    """With the first example of the configuration page applied, nothing else, and a key for its agent."""
    gateway, first = installation.gateway, blocks("docs/rules.md")[0]
    with closing(Terminal(gateway, installation.upstream, tmp_path)) as terminal:
        config = terminal.local(first.text) + "health: {probes: false}\n"
        gateway.admin.post("config", config=config, prune=True).raise_for_status()
        terminal.agent = gateway.key("support")
        gateway.settle()
        yield terminal


@pytest.mark.parametrize("page", [page for page in PAGES if to_run(page)])
def test_the_page_can_be_followed(terminal, page):
    if page in given.GIVEN:
        given.GIVEN[page](terminal)
    for block in to_run(page):
        try:
            terminal.run(block)
        except Exception as error:
            error.add_note(f"In the block at {block.place}")
            raise


def test_no_command_passes_for_plain_text():
    command = re.compile(r"^(\$ |agent-reach |\./run |curl |export |pip |CREATE |SELECT |[A-Z_]+=)", re.M)
    shown = [
        block for page in PAGES for block in blocks(page) if block.language == "text" and not block.excused
    ]
    assert [block.place for block in shown if command.search(block.text)] == []


@pytest.mark.parametrize(
    ("language", "text", "cause"),
    [
        ("", "agent-reach stats\n", "Name a language"),
        ("sh", "no-such-program\n", "command not found"),
        ("sh", 'curl "$REACH_URL/api/tools"\n', "401"),
        ("console", "$ echo one\ntwo\n", "is not in"),
        ("yaml", "rules: []\n", "rules"),
    ],
)
def test_a_wrong_block_fails(terminal, language, text, cause):
    with pytest.raises(AssertionError, match=cause):
        terminal.run(Block("page:1", language, text, excused=False, follows_a_block=False))


def test_an_address_that_is_no_mock_is_refused_before_anything_runs(terminal):
    with pytest.raises(AssertionError, match="Write hosts as"):
        terminal.local("url: https://shop.invalid/api\n")
