"""The manual describes today's product."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.support.reference"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


@pytest.mark.parametrize("page", ["README.md", "docs/rules.md", "docs/writes.md", "docs/resilience.md"])
def test_configuration_examples_apply(gateway, page):
    # A host name would be looked up when it is saved.
    text = re.sub(r"https://[\w.]+\.example\.com", "https://127.0.0.1:9", (ROOT / page).read_text())
    examples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert examples
    for example in examples:
        response = gateway.admin.post("config", config=yaml.safe_load(example), dry_run=True)
        assert response.status_code == 200, response.text
