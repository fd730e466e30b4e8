"""The page under ?mock=1, from a plain file server: there is no kernel and no API."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.web import PACKAGE, check_against_openapi


@pytest.fixture
def sample(page):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=PACKAGE / "static")
    ) as files:
        threading.Thread(target=files.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{files.server_port}/?mock=1")
        expect(page.locator("[data-lane]")).to_have_count(123)
        yield page
        files.shutdown()


def test_the_keyboard_reaches_search_tiles_tasks_and_lamps(sample):
    keys, lanes = sample.keyboard, sample.locator("[data-lane]")
    expect(sample).to_have_title("(5) Agent Supervisor")

    keys.press("/")
    keys.type("FLAKY suite-0")
    expect(sample.locator(".rows .lane")).to_have_count(9)
    expect(sample.locator(".lamps .lane")).to_have_count(0)
    keys.press("Escape")
    for state in ("DIED", "QUIET"):
        sample.locator(f'.tile[data-state="{state}"]').press("Space")
    expect(lanes).to_have_count(3)
    keys.press("Escape")

    sample.get_by_role("button", name="api-migration 58 lanes").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        keys.press(key)
    expect(sample.get_by_role("dialog")).to_contain_text("STALLED")
    keys.press("Escape")
    expect(sample.get_by_role("link", name="endpoint-31: stalled")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect(lanes).to_have_count(123 - 38)
    sample.reload()
    expect(lanes).to_have_count(123 - 38)


def test_it_fits_a_phone_in_both_themes_and_no_two_states_share_a_shape(sample):
    background = "getComputedStyle(document.documentElement).backgroundColor"
    sample.set_viewport_size({"width": 360, "height": 740})
    light = sample.evaluate(background)
    sample.emulate_media(color_scheme="dark")
    assert sample.evaluate(background) != light
    sample.get_by_role("button", name="light and dark").click()
    assert sample.evaluate(background) == light

    shapes = sample.locator(".tile path").evaluate_all("paths => paths.map((path) => path.getAttribute('d'))")
    assert len(set(shapes)) == 10
    assert sample.evaluate("document.documentElement.scrollWidth") == 360
    sample.locator("#inbox a").first.click()
    expect(sample.locator(".attempt")).to_have_count(3)
    assert sample.locator(".body").evaluate("body => body.scrollWidth === body.clientWidth")


def test_a_page_that_never_reached_a_server_says_only_that(sample):
    sample.route("**/v1/*", lambda route: route.abort())
    sample.goto(sample.url.removesuffix("?mock=1"))

    expect(sample.locator(".trouble > span")).to_have_text("Trying again.")


def test_the_sample_has_the_shapes_of_the_real_api(sample):
    ask = "(route) => import('./js/mock/source.js').then((source) => source.get(route, {n: 9}))"
    for route in ("status", "inbox", "events"):
        check_against_openapi("GET", f"/v1/{route}", 200, sample.evaluate(ask, route))
