"""A tab of Debian's Chromium or Firefox, by WebDriver. Playwright drives only its own Firefox."""

import shutil

from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.waiting import DEADLINE_S


def _program(name):
    path = shutil.which(name)
    assert path, f"install {name}: docs/development.md says how"
    return path


def chromium_arguments(proxy_port):
    return ["--disable-gpu", f"--proxy-server=127.0.0.1:{proxy_port}"]


def _chromium(proxy_port):
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium")
    for argument in ("--headless", "--no-sandbox", *chromium_arguments(proxy_port)):
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def _firefox(proxy_port):
    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr")
    options.add_argument("-headless")
    proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
    for scheme in ("http", "ssl"):
        proxy |= {scheme: "127.0.0.1", f"{scheme}_port": proxy_port}
    for name, value in proxy.items():
        options.set_preference(f"network.proxy.{name}", value)
    options.set_preference("network.dns.disabled", True)
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


DRIVERS = {"chromium": _chromium, "firefox": _firefox}


class Tab:
    """Elements are named by CSS selectors. Each step waits until it can be taken."""

    def __init__(self, driver):
        self.driver, self.open, self.run = driver, driver.get, driver.execute_script

    def resize(self, width, height):
        """A window cannot be as narrow as a phone, but its viewport can."""
        driver, size = self.driver, {"width": width, "height": height}
        if driver.name == "firefox":
            driver.browsing_context.set_viewport(
                context=driver.current_window_handle, viewport=size
            )
        else:
            metrics = size | {"deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def until(self, condition):
        wait = WebDriverWait(self.driver, DEADLINE_S, 0.05, [WebDriverException])
        return wait.until(lambda _: condition())

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text=""):
        """The first such element that shows this text."""

        def shown():
            found = (each for each in self.all(selector) if each.is_displayed())
            return next((each for each in found if text in each.text), None)

        return self.until(shown)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.run(script, selector)

    def click(self, selector, text=""):
        self.until(lambda: self.find(selector, text).click() or True)

    def fill(self, selector, keys):
        field = self.find(selector)
        field.clear()
        field.send_keys(keys)

    def type(self, keys):
        """Into whatever has the keyboard."""
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def decide(self, menu, said, **fields):
        """Open a menu, fill its fields, press its button, and wait for the message."""
        self.click(f"#{menu} summary")
        for name, value in fields.items():
            self.fill(f"#{menu} [name={name.rstrip('_')}]", value)
        self.click(f"#{menu} button")
        self.find("#outcome", said)
