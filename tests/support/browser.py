"""Headless Chromium, for the pages that perf-prof writes."""
import contextlib
import os
import shutil
from pathlib import Path

from support import harness

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1300,1000"]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path):
        self.driver.get(Path(path).resolve().as_uri())
        self.check_console()

    def check_console(self):
        errors = [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
        assert not errors, errors

    @contextlib.contextmanager
    def narrowed(self, pixels):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": False})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector)

    def search(self, text):
        """Searches the flame graph afresh, with the keyboard alone."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(Keys.ESCAPE).perform()
        self.driver.execute_script("document.activeElement?.blur()")
        ActionChains(self.driver).send_keys(f"/{text}").perform()

    def status(self):
        """What the flame graph says of its search, wherever the pointer rests."""
        return self.texts("#status")[0].partition(" | ")[0]

    def box(self, name):
        """The first box of the flame graph whose tooltip starts with the name, or None."""
        return self.driver.execute_script(
            "return [...document.querySelectorAll('#boxes rect')]"
            ".find((e) => e.textContent.startsWith(arguments[0]))", name)


@contextlib.contextmanager
def chromium():
    harness.need(shutil.which("chromium") and shutil.which("chromedriver"), "Chromium")
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument(f"--user-data-dir={harness.scratch_folder()}")
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        yield Browser(driver)
    finally:
        driver.quit()
