"""Headless Chromium, driven through ChromeDriver's WebDriver protocol on loopback."""

import base64
import json
import os
import re
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager

from tests.support.tools import require

_QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
_QUIET += " --disable-component-update --disable-sync --disable-dev-shm-usage"


class Browser:
    def __init__(self, url):
        self._url = url

    def call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self._url + path, data, method=method), timeout=180) as answer:
            return json.load(answer)["value"]

    def open(self, path, view=""):
        """Load the page anew, even if only the part after `#` differs."""
        self.call("/url", {"url": "about:blank"})
        self.call("/url", {"url": path.as_uri() + view})

    def devtools(self, command, **parameters):
        return self.call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def settle(self):
        """Let the events that a click or a key has queued run."""
        script = "requestAnimationFrame(() => setTimeout(arguments[0]))"
        self.call("/execute/async", {"script": script, "args": []})

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": actions}]})
        self.settle()

    def evaluate(self, expression):
        return self.call("/execute/sync", {"script": f"return {expression}", "args": []})

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)")

    def click(self, selector):
        self.call(f"{self._element(selector)}/click", {})
        self.settle()

    def type(self, selector, text):
        """Replace what the field holds: Ctrl-A, Backspace, then the text."""
        self.call(f"{self._element(selector)}/value", {"text": f"\ue009a\ue000\ue003{text}"})

    def errors(self):
        return [each["message"] for each in self.call("/se/log", {"type": "browser"}) if each["level"] == "SEVERE"]

    def screenshot(self):
        return base64.b64decode(self.call("/screenshot"))

    def _element(self, selector):
        [element] = self.call("/element", {"using": "css selector", "value": selector}).values()
        return f"/element/{element}"


@contextmanager
def chromium(width=1400, height=1000):
    argv = [require("chromedriver"), "--port=0"]
    with tempfile.TemporaryDirectory() as profile, subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            flags = [*_QUIET.split(), f"--user-data-dir={profile}", f"--window-size={width},{height}"]
            flags += ["--no-sandbox"] if os.geteuid() == 0 else []
            wanted = {"goog:chromeOptions": {"binary": require("chromium"), "args": flags}}
            url = f"http://127.0.0.1:{port}/session"
            browser = Browser(f"{url}/{Browser(url).call('', {'capabilities': {'alwaysMatch': wanted}})['sessionId']}")
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            driver.terminate()
