"""Chromium and Firefox behind one small interface: a script, a click, a key and a print.

Both are in dark mode. Playwright drives only its own build of Firefox, so the system's is
driven by WebDriver BiDi.
"""

import base64
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# Firefox asks its makers' servers for many things unless told not to.
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}
WEBDRIVER_KEYS = {"Tab": "\ue004", "ArrowLeft": "\ue012"}
HEIGHT = 800


class Browser:
    """`faults` gathers the page's errors, its dialogs, and any request for another file."""

    def __init__(self):
        self.faults = []
        self.url = ""

    def open(self, path, width):
        self.url = Path(path).absolute().as_uri()
        self.load(width)
        self.wait("() => document.body.dataset.ready")

    def note_request(self, url):
        if not url.startswith((self.url, "data:")):
            self.faults.append(url)

    def wait(self, condition, argument=None):
        deadline = time.monotonic() + 60
        while not self.run(condition, argument):
            assert time.monotonic() < deadline, (condition, argument, self.faults)
            time.sleep(0.05)

    def texts(self, selector):
        return self.run(
            "(css) => [...document.querySelectorAll(css)].map((n) => n.textContent)", selector
        )

    def wait_for(self, selector, text=""):
        script = "([css, text]) => document.querySelector(css)?.textContent.includes(text)"
        self.wait(script, [selector, text])

    def click(self, selector, text=""):
        """With the pointer, on the first match that holds `text`."""
        script = """([css, text]) => {
            const nodes = [...document.querySelectorAll(css)];
            const node = nodes.find((n) => n.textContent.includes(text));
            node.scrollIntoView({ block: "center" });
            const box = node.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
        }"""
        self.click_at(*self.run(script, [selector, text]))

    def fill(self, selector, text):
        script = """([css, text]) => {
            document.querySelector(css).value = text;
            document.querySelector(css).dispatchEvent(new Event("input", { bubbles: true }));
        }"""
        self.run(script, [selector, text])

    def choose(self, selector, *labels):
        script = """([css, labels]) => {
            const select = document.querySelector(css);
            for (const option of select.options) option.selected = labels.includes(option.text);
            select.dispatchEvent(new Event("change", { bubbles: true }));
        }"""
        self.run(script, [selector, list(labels)])


class Chromium(Browser):
    def __init__(self, page):
        super().__init__()
        self.page = page
        page.on("console", lambda said: said.type == "error" and self.faults.append(said.text))
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: self.faults.append(dialog))
        page.on("request", lambda request: self.note_request(request.url))

    def load(self, width):
        self.page.goto("about:blank")
        self.page.set_viewport_size({"width": width, "height": HEIGHT})
        self.page.goto(self.url)

    def run(self, function, argument=None):
        return self.page.evaluate(function, argument)

    def click_at(self, x, y):
        self.page.mouse.click(x, y)

    def press(self, key):
        self.page.keyboard.press(key)

    def pdf(self):
        return self.page.pdf(format="A4")


class Firefox(Browser):
    def __init__(self, socket):
        super().__init__()
        self.socket = socket
        self.ids = itertools.count(1)
        self.send("session.new", capabilities={})
        # The first tab leaves the focus in the address bar.
        self.tab = self.send("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "browsingContext.userPromptOpened", "network.beforeRequestSent"]
        self.send("session.subscribe", events=events, contexts=[self.tab])

    def send(self, method, **parameters):
        own = next(self.ids)
        self.socket.send(json.dumps({"id": own, "method": method, "params": parameters}))
        while True:
            message = json.loads(self.socket.recv(timeout=120))
            if message.get("id") == own:
                assert message["type"] == "success", message
                return message["result"]
            event = message["params"]
            if "request" in event:
                self.note_request(event["request"]["url"])
            elif event.get("level", "error") == "error":
                self.faults.append(event)

    def load(self, width):
        size = {"width": width, "height": HEIGHT}
        self.send("browsingContext.navigate", context=self.tab, url="about:blank", wait="complete")
        self.send("browsingContext.setViewport", context=self.tab, viewport=size)
        self.send("browsingContext.navigate", context=self.tab, url=self.url, wait="complete")

    def run(self, function, argument=None):
        script = f"JSON.stringify(({function})({json.dumps(argument)}) ?? null)"
        target = {"context": self.tab}
        done = self.send("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def click_at(self, x, y):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press(self, key):
        self.act(
            "key", [{"type": kind, "value": WEBDRIVER_KEYS[key]} for kind in ("keyDown", "keyUp")]
        )

    def act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self.tab, actions=[source])

    def pdf(self):
        a4 = {"width": 21.0, "height": 29.7}
        return base64.b64decode(
            self.send("browsingContext.print", context=self.tab, page=a4)["data"]
        )


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"{names[0]} is not on the PATH")
    return path


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        started = playwright.chromium.launch(executable_path=path, args=offline)
        yield Chromium(started.new_page(color_scheme="dark"))
        started.close()


@contextmanager
def firefox():
    from websockets.sync.client import connect

    path = program("firefox-esr", "firefox")
    settings = QUIET_FIREFOX | {"layout.css.prefers-color-scheme.content-override": 0}  # dark
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = [f'user_pref("{name}", {json.dumps(x)});' for name, x in settings.items()]
        Path(profile, "user.js").write_text("\n".join(lines))
        command = [path, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(
            [*command, "about:blank"], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                address = next(line for line in process.stderr if "BiDi listening" in line).split()[
                    -1
                ]
                with connect(
                    f"{address}/session", max_size=None, proxy=None, ping_interval=None
                ) as socket:
                    yield Firefox(socket)
            finally:
                process.terminate()
