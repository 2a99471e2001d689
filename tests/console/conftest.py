from contextlib import ExitStack

import pytest

from reach_admin.people.actor import Actor
from reach_admin.registry.actions.installation import save_settings
from reach_admin.registry.models import Installation
from tests.support.browser import chromium, open_page, web_client
from tests.support.tenant import Tenant
from tests.support.upstream import Upstream


# Not for the session: while Playwright is open, no async test can run on its thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page_for(gateway, browser):
    """Opens a page as a person, or signed out for None. Any fault on it fails the test."""
    pages = []

    def opened(person, **options):
        pages.append(open_page(browser, gateway.url, person, **options))
        return pages[-1]

    yield opened
    for page in pages:
        page.context.close()
    assert [fault for page in pages for fault in page.faults] == []


@pytest.fixture
def admin_page(gateway, page_for):
    return page_for(gateway.admin)


@pytest.fixture
def approver_page(gateway, page_for):
    return page_for(gateway.approver)


@pytest.fixture
def auditor_page(gateway, page_for):
    return page_for(gateway.auditor)


@pytest.fixture
def web(gateway):
    """Makes an HTTP client with a person's session, which is many times quicker than a browser."""
    with ExitStack() as clients:
        yield lambda person: clients.enter_context(web_client(gateway.url, person))


@pytest.fixture(scope="session")
def tenant(gateway):
    """For tests that only look."""
    with Upstream() as upstream:
        yield Tenant(gateway, upstream)


@pytest.fixture
def restored(gateway):
    """For a test that changes what the whole installation shares."""
    before = Installation.objects.get().unsealed()
    yield
    save_settings(Actor.command_line(), before, prune=True)
    gateway.switch("writes/pause", paused=False)
