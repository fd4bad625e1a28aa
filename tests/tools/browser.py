"""A headless Chromium in a network namespace of its own, driven through the DevTools protocol on a pipe."""
import base64
import contextlib
import json
import os
import signal
import socket
import subprocess

OPTIONS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run",
           "--disable-extensions", "--disable-crash-reporter", "--hide-scrollbars", "--remote-debugging-pipe"]


class Browser:
    def __init__(self, folder):
        self.pipe, theirs = socket.socketpair()
        self.pipe.settimeout(120)
        with theirs:  # Chromium reads descriptor 3 and writes 4
            self.process = subprocess.Popen(
                ["unshare", "--net", "sh", "-c", 'exec chromium "$@" 3<&0 4<&0 </dev/null', "sh", *OPTIONS,
                 f"--user-data-dir={folder}", "about:blank"], env={"PATH": os.environ["PATH"], "HOME": str(folder)},
                stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
        self.unread, self.events, self.last_id, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(30)
        self.pipe.close()

    def receive(self):
        while b"\0" not in self.unread:
            piece = self.pipe.recv(1 << 20)
            assert piece, "Chromium has exited"
            self.unread += piece
        text, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params} | self.session
        self.pipe.sendall(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, *methods):
        """The parameters of these events, since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, width=1280, height=1600):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("[location.href, document.readyState]") != [path.as_uri(), "complete"]:
            self.receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.innerText)")

    def mouse(self, action, selector, x=0.5, y=0.5):
        """`action` is Moved, Pressed or Released; `x` and `y` are fractions of the element's size."""
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=box["x"] + x * box["width"],
                  y=box["y"] + y * box["height"], **({} if action == "Moved" else {"button": "left", "clickCount": 1}))

    def click(self, selector):
        for action in ("Pressed", "Released"):
            self.mouse(action, selector)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
