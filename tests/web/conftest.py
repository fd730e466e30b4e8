import pytest
from playwright.sync_api import expect

from tests.support.web import Server, chromium
from tests.support.world import PATIENCE_S

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture
def server(warm):
    return Server(warm).start()


@pytest.fixture
def own_server(world):
    """For tests that count what is on the board, or stop the kernel."""
    return Server(world).start()


@pytest.fixture
def page(tmp_path_factory, model):
    """It fails its test if a script throws, or if anything is asked of another host.

    The model comes first because it cannot start once Playwright has this thread's event loop.
    """
    home = tmp_path_factory.mktemp("browser")
    with chromium(home) as browser, browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        opened, faults = context.new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        opened.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        yield opened
        assert faults == []
