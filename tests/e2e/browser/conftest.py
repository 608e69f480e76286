import shutil
import socket
import threading
from http.server import ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.browser.lab import CONFIG, LONG_NAME, Lab, Receiver
from tests.e2e.browser.tab import DRIVERS, Tab, chromium_arguments
from tests.support.daemon import running_daemon
from tests.support.waiting import DEADLINE_S

expect.set_options(timeout=DEADLINE_S * 1000)


@pytest.fixture(scope="package")
def dead_port():
    """A proxy that accepts nothing. The browsers send it all that is not for loopback."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.fixture(scope="package", params=DRIVERS)
def shared_tab(request, dead_port):
    with DRIVERS[request.param](dead_port) as driver:
        yield Tab(driver)


@pytest.fixture
def tab(shared_tab):
    """Each of the browsers in turn."""
    shared_tab.resize(1280, 800)
    return shared_tab


@pytest.fixture(scope="package")
def browser(dead_port):
    chromium = shutil.which("chromium")
    assert chromium, "install Debian's chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=chromium_arguments(dead_port)
        )


@pytest.fixture(scope="package")
def shared_page(browser):
    """One tab, because each new one starts a process."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda line: "Failed to load" in line.text or complaints.append(line))
        yield page, complaints


@pytest.fixture
def page(shared_page):
    """A script error, or anything that the content security policy blocks, fails the test."""
    page, complaints = shared_page
    complaints.clear()
    page.set_viewport_size({"width": 1280, "height": 720})
    yield page
    assert complaints == []


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "quiet.log").touch()
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.statuses = {}
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        config = folder / "oopswatch.toml"
        config.write_text(CONFIG.format(folder=folder, receiver=url, long_name=LONG_NAME))
        with running_daemon("--config", config, "--state", folder / "state") as daemon:
            yield daemon, folder, receiver.statuses
        receiver.shutdown()


@pytest.fixture
def lab(shared_daemon):
    return Lab(*shared_daemon)
