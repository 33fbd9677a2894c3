"""A browser agent on OpenAI's SDK that reads points as pixels: agent.py TAB_URL CLICK_COUNT.

TAB_URL is the WebSocket URL of a tab's DevTools Protocol.
"""

import base64
import itertools
import json
import sys

from sessions import ChatSession, Options
from websockets.sync.client import ClientConnection, connect
from wire_formats import Json

WAIT_FOR_FRAME = "new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))"


class Tab:
    def __init__(self, connection: ClientConnection) -> None:
        self.connection = connection
        self.request_ids = itertools.count(1)

    def call(self, method: str, **parameters: object) -> Json:
        request_id = next(self.request_ids)
        self.connection.send(json.dumps({"id": request_id, "method": method, "params": parameters}))
        replies = map(json.loads, self.connection)
        reply = next(reply for reply in replies if reply.get("id") == request_id)
        assert "result" in reply, f"{method} failed: {reply}"
        return dict(reply["result"])

    def capture_screenshot(self) -> bytes:
        self.call("Runtime.evaluate", expression=WAIT_FOR_FRAME, awaitPromise=True)
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def click(self, x: float, y: float) -> None:
        for event in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=event, x=x, y=y, button="left", clickCount=1)


def main() -> None:
    tab_url, click_count = sys.argv[1:]
    session = ChatSession(Options(goal="Click the red button."))
    with connect(tab_url, proxy=None, max_size=None) as connection:
        tab = Tab(connection)
        for _ in range(int(click_count)):
            (call,) = session.send_screenshot(tab.capture_screenshot())["final"]["calls"]
            tab.click(**call["arguments"])


if __name__ == "__main__":
    main()
