"""The main path's actions in a stock Firefox, through Marionette. Playwright can drive only its own patched build."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from annotation.page_driver import TIMEOUT_MS, PageDriver, find_program
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

SPECIAL_KEYS = {"Enter": Keys.ENTER, "Escape": Keys.ESCAPE}
# Without a GPU, Firefox offers WebGL only if it is forced to.
PREFERENCES = {"webgl.force-enabled": True, "network.proxy.type": 0}


@contextmanager
def open_firefox(server):
    """Headless Firefox has no WebGL, so it runs on a virtual X display."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        free_port = listener.getsockname()[1]
    firefox_path = find_program("firefox-esr", "firefox")
    display_command = [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with ExitStack() as stack:
        display = stack.enter_context(subprocess.Popen(display_command, stdout=subprocess.PIPE, text=True))
        stack.callback(display.terminate)
        stack.enter_context(patch.dict(os.environ, DISPLAY=f":{display.stdout.readline().strip()}"))
        browser = Marionette(bin=firefox_path, port=free_port, prefs=PREFERENCES, workspace=str(Path().absolute()))
        stack.callback(browser.cleanup)
        browser.start_session()
        browser.set_window_rect(width=900, height=640)
        browser.navigate(server.url)
        yield FirefoxDriver(browser, server.session)


class FirefoxDriver(PageDriver):
    def __init__(self, browser, session):
        self.browser = browser
        self.session = session

    def evaluate(self, function, argument=None):
        return self.browser.execute_script(f"return ({function})(arguments[0]);", [argument], sandbox=None)

    def wait_until_idle(self):
        Wait(self.browser, TIMEOUT_MS / 1000).until(lambda _: self.evaluate("() => document.body.ariaBusy") == "false")

    def press_keys(self, *keys):
        for key in keys:
            value = SPECIAL_KEYS.get(key, key)
            self.browser.actions.sequence("key", "keyboard").key_down(value).key_up(value).perform()
            self.wait_until_idle()

    def click_element(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()
        self.wait_until_idle()

    def type_text(self, selector, text):
        self.browser.find_element(By.CSS_SELECTOR, selector).send_keys(text)

    def drag_through(self, *positions):
        first_pixel, *other_pixels = (map(round, self.get_pixel(position)) for position in positions)
        actions = self.browser.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        actions.pointer_move(*first_pixel).pointer_down()
        for pixel in other_pixels:
            actions.pointer_move(*pixel)
        actions.pointer_up().perform()
        self.wait_until_idle()

    def take_screenshot(self):
        self.evaluate("() => new Promise((resolve) => requestAnimationFrame(() => resolve()))")
        return self.browser.screenshot(format="binary", full=False)
