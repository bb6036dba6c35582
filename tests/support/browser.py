# SPDX-License-Identifier: GPL-2.0
"""Headless Chromium and Firefox, for the pages that perf-prof writes."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from support import harness
from support.marionette import Marionette

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1300,1000"]
# Firefox chooses a free port, prints the errors of pages, and reaches no network.
PREFERENCES = {"marionette.port": 0, "devtools.console.stdout.content": True,
               "browser.dom.window.dump.enabled": True, "network.dns.disabled": True,
               "network.proxy.type": 0, "dom.ipc.processPrelaunch.enabled": False}


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path):
        self.driver.get(Path(path).resolve().as_uri())
        self.check_console()

    def check_console(self):
        assert self.errors() == []

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector)

    def search(self, text):
        """Searches the flame graph afresh, with the keyboard alone."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(Keys.ESCAPE).perform()
        self.script("document.activeElement?.blur()")
        ActionChains(self.driver).send_keys(f"/{text}").perform()

    def status(self):
        """What the flame graph says of its search, wherever the pointer rests."""
        return self.texts("#status")[0].partition(" | ")[0]

    def box(self, name):
        """The first box of the flame graph whose tooltip starts with the name, or None."""
        return self.script(
            "return [...document.querySelectorAll('#boxes rect')]"
            ".find((e) => e.textContent.startsWith(arguments[0]))", name)


class Chromium(Browser):
    def errors(self):
        return [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    @contextlib.contextmanager
    def narrowed(self, pixels):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": False})
        try:
            yield pixels
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


class Firefox(Browser):
    def __init__(self, driver, log):
        super().__init__(driver)
        self.log = log

    def errors(self):
        return [line for line in self.log if "error" in line.lower() and "file://" in line]

    @contextlib.contextmanager
    def narrowed(self, pixels):
        """Gives the width that the window has got, since Firefox has a minimum."""
        try:
            yield self.driver.set_window_rect(width=pixels, height=900)["width"]
        finally:
            self.driver.set_window_rect(width=1300, height=1000)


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
        yield Chromium(driver)
    finally:
        driver.quit()


@contextlib.contextmanager
def firefox():
    harness.need(shutil.which("firefox-esr"), "Firefox")
    from selenium import webdriver

    home = harness.scratch_folder()
    (home / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                                          for name, value in PREFERENCES.items()))
    port = home / "MarionetteActivePort"
    with open(home / "log", "w") as out, open(home / "log", errors="replace") as log:
        process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--offline", "--profile", home],
            stdout=out, stderr=out, env={**os.environ, "HOME": str(home)}, start_new_session=True)
        try:
            harness.wait_until(lambda: port.exists() and port.read_text(), "Firefox")
            driver = webdriver.Remote(Marionette(int(port.read_text())),
                                      options=webdriver.FirefoxOptions())
            driver.set_window_rect(width=1300, height=1000)
            yield Firefox(driver, log)
            driver.quit()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
