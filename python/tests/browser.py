"""Chromium, driven through the DevTools protocol on a pair of pipes."""

import contextlib
import json
import os
import signal
import subprocess

from support import eventually

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
    "--window-size=1240,1400",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Tab:
    def __init__(self, process):
        self._process = process
        self._unread = b""
        self._calls = 0
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._next_message()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _next_message(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "the browser has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def evaluate(self, script):
        outcome = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def texts(self, selector):
        """What a reader sees in each element that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def await_text(self, selector, part):
        eventually(lambda: any(part in text for text in self.texts(selector)))

    def mouse(self, event, selector, clicks=1):
        """Sends "mousePressed" or "mouseReleased" near the right end of the first match."""
        x, y = self.evaluate(
            f"(element => {{ element.scrollIntoView(); const box = element.getBoundingClientRect();"
            f" return [box.right - 14, box.top + box.height / 2]; }})"
            f"(document.querySelector({json.dumps(selector)}))"
        )
        self.call(
            "Input.dispatchMouseEvent", type=event, x=x, y=y, button="left", clickCount=clicks
        )

    def click(self, selector, clicks=1):
        self.mouse("mousePressed", selector, clicks)
        self.mouse("mouseReleased", selector, clicks)


@contextlib.contextmanager
def chromium(profile):
    # It reads descriptor 3, and writes 4.
    launch = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
    with subprocess.Popen(
        [*launch, *_FLAGS, f"--user-data-dir={profile}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(profile)},
        start_new_session=True,
    ) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
