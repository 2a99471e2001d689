"""What the console's script makes of slow, failed and refused requests."""

import json

from playwright.sync_api import expect

from tests.support.orders import orders


def open_with_clock_stopped(page, url):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.goto(url)
    page.clock.run_for(10)  # htmx starts on a timer.
    return page


def hold(page, pattern):
    """Leaves requests unanswered. What it returns waits for the next one."""
    held = []
    page.route(pattern, lambda route: held.append(route))

    def following():
        while not held:
            page.wait_for_timeout(20)
        return held.pop(0)

    return following


def test_polls_show_an_outage_pause_for_a_dialog_and_notice_signing_out(admin_page):
    following = hold(admin_page, "**/status")
    page = open_with_clock_stopped(admin_page, "/agents")
    banners, offline = page.locator("#banners"), page.locator("#offline")

    def poll():
        page.clock.fast_forward(5000)
        return following()

    poll().abort()
    expect(offline).to_be_visible()
    poll().fulfill(content_type="text/html", body="<details><summary>First</summary></details>")
    expect(offline).to_be_hidden()
    page.get_by_text("First").click()
    poll().fulfill(status=502, content_type="text/html", body="Bad gateway")
    expect(offline).to_be_visible()
    poll().fulfill(content_type="text/html", body="<details><summary>Second</summary></details>")
    expect(banners.locator("[open] > :focus")).to_have_text("Second")
    poll().fulfill(content_type="text/html", body='<span id="waiting-count" hx-swap-oob="innerHTML"></span>')
    expect(banners).to_be_empty()

    page.unroute("**/status")
    page.locator("#confirm").evaluate("dialog => dialog.showModal()")
    page.context.clear_cookies()
    page.clock.fast_forward(5000)
    assert banners.get_attribute("class") is None, "It is marked while its request is under way"
    page.keyboard.press("Escape")
    page.clock.fast_forward(5000)
    page.wait_for_url("**/sign-in?next=/agents")


def test_errors_are_toasts_and_a_slow_answer_still_arrives(gateway, upstream, admin_page):
    page = open_with_clock_stopped(admin_page, f"/connectors/{gateway.connector(orders(upstream.url))}")
    following, toasts, probed = hold(page, "**/probe"), page.locator("#toasts"), page.locator("#probed")

    def probe():
        page.get_by_role("button", name="Test the connection").click()
        return following()

    probe().fulfill(status=422, content_type="text/plain", body="Not like that.")
    expect(toasts).to_contain_text("Not like that.")
    probe().fulfill(status=403, content_type="text/html", body="<h1>Forbidden</h1>")
    expect(toasts).to_contain_text("HTTP 403")
    probe().abort()
    expect(toasts).to_contain_text("not answering")
    expect(probed).to_be_empty()

    slow = probe()
    page.clock.fast_forward("10:00")
    slow.fulfill(content_type="text/html", body="At last")
    expect(probed).to_have_text("At last")


def test_the_last_filter_wins_and_back_and_forward_follow_it(admin_page):
    page = admin_page
    page.goto("/settings/people")
    box, rows = page.get_by_label("Name or email"), page.locator("#rows")
    following = hold(page, "**/people?q=slow*")
    box.fill("slow")
    following()
    box.fill("nobody")
    expect(rows).to_contain_text("Nobody matches")
    expect(page).to_have_url("/settings/people?q=nobody&team=")

    page.go_back()
    expect(rows.locator("table")).to_be_visible()
    expect(box).to_have_value("")
    page.go_forward()
    expect(rows).to_contain_text("Nobody matches")
    expect(box).to_have_value("nobody")
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_the_last_file_that_was_chosen_is_the_one_shown(admin_page):
    page = admin_page
    page.goto("/connectors/-/new")
    following = hold(page, "**/-/new")
    for title in ("First", "Second", "Third"):
        document = {"openapi": "3.0.0", "info": {"title": title}, "paths": {"/stock": {"get": {}}}}
        file = {"name": f"{title}.json", "mimeType": "text/plain", "buffer": json.dumps(document).encode()}
        page.get_by_label("Drop or choose a file").set_input_files(file)
    following().continue_()
    following().continue_()
    expect(page.get_by_role("heading", name="Third")).to_be_visible()
