"""What the manual's prose names exists: pages, headings, files, commands, routes and settings."""

import re
from contextlib import suppress
from urllib.parse import unquote

import click
import pytest
from django.urls import Resolver404, resolve

from connectors.kinds import driver_class, kinds
from tests.docs.pages import PAGES, ROOT, anchors, code_spans, links
from tests.support import reference

every_page = pytest.mark.parametrize("page", PAGES)


def linked(page):
    """Each link within the project, as a path and an anchor."""
    for link in links(page):
        target, _, anchor = unquote(link).partition("#")
        if "://" not in target:
            yield ((ROOT / page).parent / target).resolve() if target else ROOT / page, anchor


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.support.reference"


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in linked(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_every_page_is_listed():
    listed = {path for index in ("README.md", "docs/connectors/README.md") for path, _ in linked(index)}
    assert [page for page in PAGES if page.startswith("docs/") and ROOT / page not in listed] == []


@every_page
def test_named_files_exist(page):
    for span in code_spans(page):
        if re.fullmatch(r"(tests|deploy|docs|\.ci|connectors|reach_admin)/(\w[\w./-]*(/|\.\w+))?", span):
            assert (ROOT / span).exists()
        elif re.fullmatch(r"[a-z]+/[\w/]+\.(py|sql)", span):
            assert (ROOT / "reach_admin" / span).exists()


@every_page
def test_named_commands_take_the_options_shown(page):
    commands = dict(reference.commands())
    for span in code_spans(page):
        words = span.removeprefix("agent-reach ").removeprefix("./run ").split()
        command = commands.get(" ".join(words[:2])) or commands.get(words[0])
        if span.startswith("agent-reach ") and not re.fullmatch(r"[A-Z]+|--\w+", words[0]):
            assert command, span
        if command and command.name != "django":
            taken = {name for one in command.get_params(click.Context(command)) for name in one.opts}
            assert set(re.findall(r"--[a-z-]+", span)) <= taken, span


@every_page
def test_named_routes_exist(page):
    """A route that is not written in full lies under the admin API, or under a prefix that the page gives."""
    prefixes = ["/api/admin/", *(span for span in code_spans(page) if re.fullmatch(r"/api/.*/", span))]
    for span in code_spans(page):
        if named := re.match(r"(GET|POST|PUT|DELETE) ([/a-z][^ ?\[]*)", span):
            method, path = named.groups()
            paths = [path] if path.startswith("/") else [prefix + path for prefix in prefixes]
            assert any(answers(method, one) for one in paths), span


def answers(method, path):
    for sample in ("1", "01234567-89ab-cdef-0123-456789abcdef"):
        filled = re.sub(r"\{\w+\}|[A-Z]{2,}", sample, path.replace("{number}", "1"))
        with suppress(Resolver404):
            view = getattr(resolve(filled).func, "view_class", None)
            if view is None or hasattr(view, method.lower()):
                return True
    return False


@pytest.mark.parametrize("kind", kinds())
def test_a_drivers_page_names_its_settings_and_builtins(kind):
    driver, text = driver_class(kind), (ROOT / f"docs/connectors/{kind}.md").read_text("utf-8")
    models = filter(None, [driver.settings_model, driver.binding_model])
    names = [
        *driver.builtins,
        *(name for model in models for name in model.model_json_schema()["properties"]),
    ]
    assert [name for name in names if not re.search(rf"\b{re.escape(name)}\b", text)] == []
