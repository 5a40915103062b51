"""Drives the labelling page in a browser, as a user does."""

import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from fewpoint.annotation.label_state import create_code_table

TIMEOUT_MS = 90_000
POLL_INTERVAL_MS = 10
PROJECT_POSITION = """async (position) => {
    const { computeProjection, projectPosition } = await import(`${location.href}camera.js`);
    const [x, y] = projectPosition(computeProjection(window.application.store.state.camera), position);
    const { left, top } = document.getElementById("cloud").getBoundingClientRect();
    return [left + x, top + y];
}"""

GET_DRAWN_LABELS = """() => window.application.scene.drawableNodes.map(({ index, labels }) => [index, [...labels]])"""


def find_program(*names):
    """Return the path of the first of these programs. Without one, skip the test, or fail it in CI."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{names[0]} is not installed; run scripts/setup-browsers"
        )
    return path


class PageDriver:
    def __init__(self, page, server):
        self.page = page
        self.session = server.session
        self.errors = []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(server.url)

    def evaluate(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def type_text(self, selector, text):
        self.page.fill(selector, text)

    def take_screenshot(self):
        return self.page.screenshot()

    def wait_until_idle(self):
        """Playwright's own waits poll at growing intervals, and so end up to 0.5 s late."""
        self.page.wait_for_function("() => document.body.ariaBusy === 'false'", polling=POLL_INTERVAL_MS)

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def click_element(self, selector):
        self.page.click(selector)
        self.wait_until_idle()

    def add_classes(self, *names):
        for name in names:
            self.type_text("#new-name", name)
            self.press_keys("Enter")
        self.press_keys("Escape")

    def get_pixel(self, position):
        """Return the page coordinates of a position in the scan's own coordinates."""
        return self.evaluate(PROJECT_POSITION, (position - self.session.workspace.scene.origin).tolist())

    def start_drag(self, *positions):
        first_pixel, *other_pixels = map(self.get_pixel, positions)
        self.page.mouse.move(*first_pixel)
        self.page.mouse.down()
        for pixel in other_pixels:
            self.page.mouse.move(*pixel)

    def finish_drag(self):
        self.page.mouse.up()
        self.wait_until_idle()

    def drag_through(self, *positions):
        """With one position, this is a click."""
        self.start_drag(*positions)
        self.finish_drag()

    def export(self):
        self.click_element("#export")
        self.click_element("#export-confirm")

    def capture_screen(self):
        """Return the (height, width, 3) pixels of the page."""
        return np.asarray(Image.open(io.BytesIO(self.take_screenshot())).convert("RGB"), int)

    def get_labels(self):
        return self.session.state.get_labels()

    def get_drawn_codes(self):
        """Return the (point_count,) codes that the browser holds for drawing."""
        code_table = create_code_table(self.session.state.classes)
        codes = np.full(len(self.session.state.class_ids), -1)
        for index, labels in self.evaluate(GET_DRAWN_LABELS):
            codes[self.session.workspace.scene.octree.nodes[index].point_indices] = code_table[np.array(labels) & 0xFF]
        return codes

    def get_class_names(self):
        return self.evaluate("() => [...document.querySelectorAll('#classes .name')].map((field) => field.value)")

    def get_active_class_name(self):
        return self.page.input_value("#classes .active .name")
