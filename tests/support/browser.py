"""The console as people reach it: in Chromium, or over plain HTTP where no script matters."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
from django.conf import settings
from django.test import Client
from django.utils.crypto import get_random_string
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import program

DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
PATIENCE_MS = 30_000


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # The shell has the same engine without the windows, which cost more than our pages do.
        path = shutil.which("chromium-headless-shell") or program("chromium")
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


def session_cookies(person):
    """A session without the cost of hashing a password. For the installation that this process's ORM sees."""
    from reach_admin.people.models import User

    if person is None:
        return {}
    client, name = Client(), settings.SESSION_COOKIE_NAME
    client.force_login(User.objects.get(username=getattr(person, "name", person)))
    return {name: client.cookies[name].value}


def web_client(url, person):
    """Signed in as the person, or signed out for None. Its posts pass the CSRF check."""
    token = get_random_string(32)
    cookies = {**session_cookies(person), settings.CSRF_COOKIE_NAME: token}
    return httpx.Client(
        base_url=url, cookies=cookies, headers={"X-CSRFToken": token}, timeout=60, trust_env=False
    )


def open_page(browser, url, person, **options):
    """`page.faults` gathers script errors, breaches of the content security policy and server errors."""
    context = browser.new_context(base_url=url, **{"viewport": DESKTOP, "locale": "en-GB", **options})
    context.set_default_timeout(PATIENCE_MS)
    context.add_cookies([{"name": k, "value": v, "url": url} for k, v in session_cookies(person).items()])
    page = context.new_page()
    page.faults = faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("response", lambda reply: reply.status == 500 and faults.append(f"500 from {reply.url}"))
    return page


def confirm(page):
    """Say yes to the question that `data-confirm` asks."""
    page.locator("#confirm button[value=yes]").click()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def screenshots(page, stem):
    """Writes STEM-desktop-light.png and so on: desktop and phone, light and dark."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    for device, size in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(size)
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{stem}-{device}-{scheme}.png", full_page=True)
        assert not overflows(page), f"{page.url} scrolls sideways on a {device}"
