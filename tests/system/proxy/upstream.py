"""Runs a command against a mock upstream on loopback, which splits responses at random bytes.

    upstream.py API [--script FILE] -- COMMAND...      each {url} in COMMAND becomes its URL

With a script, it plays the conversations in FILE and logs each request to `upstream.jsonl`.
Without one, it clicks the red area of the last screenshot, on a grid of 0 to 1000.
"""

import argparse
import base64
import gzip
import io
import json
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from websockets.frames import Frame, Opcode
from websockets.http11 import Request
from websockets.server import ServerProtocol
from wire_formats import MODEL, WIRE_FORMATS, Json, create_call, parse_history, serialize

RIG_DIRECTORY = Path(__file__).parents[3] / "tools/rig"
ROUTES = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "gemini": rf"/v1(beta)?/models/{MODEL}:(generateContent|streamGenerateContent\?alt=sse)",
    "ollama": "/api/chat",
}
KEY_HEADERS = ("Authorization", "x-api-key", "x-goog-api-key")
BASE64_PNG = re.compile(r"iVBORw0KGgo[\w+/=-]+")
GRID_SIZE = 1000
MAX_CHUNK_LENGTHS = (3, 40, 400)
# Keeps consecutive chunks in separate reads.
CHUNK_DELAY_SECONDS = 0.0002
# Bounds a deadlock. No passing test comes near it.
BARRIER_TIMEOUT_SECONDS = 120


@dataclass
class Turn:
    response_id: str
    reply: Json
    is_compressed: bool = False


def find_screenshots(request: Json) -> list[bytes]:
    return [base64.urlsafe_b64decode(text) for text in BASE64_PNG.findall(serialize(request))]


def split_bytes(data: bytes, rng: random.Random) -> Iterator[bytes]:
    while data:
        length = rng.randint(1, rng.choice(MAX_CHUNK_LENGTHS))
        yield data[:length]
        data = data[length:]
        time.sleep(CHUNK_DELAY_SECONDS)


class ScriptedModel:
    def __init__(self, path: Path) -> None:
        self.conversations: list[Json] = json.loads(path.read_text())
        parallel_count = sum(conversation["is_parallel"] for conversation in self.conversations)
        self.barrier = threading.Barrier(parallel_count, timeout=BARRIER_TIMEOUT_SECONDS)
        self.log_lock = threading.Lock()

    def respond(self, request: Json, history: list[Json], headers: Json) -> Turn:
        if previous_id := request.get("previous_response_id"):
            _, name, previous_index = previous_id.split("_")
            turn_index = int(previous_index) + 1
            (conversation,) = (item for item in self.conversations if item["name"] == name)
        else:
            turn_index = len(history)
            text = serialize(request)
            (conversation,) = (item for item in self.conversations if item["goal"] in text)
        is_compressed = conversation["is_compressed"] and "gzip" in headers["accept_encoding"]
        entry = {
            "conversation": conversation["name"],
            "history": history,
            "screenshots": [base64.b64encode(png).decode() for png in find_screenshots(request)],
            "key": headers["key"],
            "is_compressed": is_compressed,
        }
        with self.log_lock, open("upstream.jsonl", "a") as log:
            print(json.dumps(entry), file=log)
        if conversation["is_parallel"]:
            self.barrier.wait()
        reply = conversation["turns"][turn_index]["reply"]
        return Turn(f"resp_{conversation['name']}_{turn_index}", reply, is_compressed)


class GroundingModel:
    def respond(self, request: Json, history: list[Json], headers: Json) -> Turn:
        from PIL import Image
        from with_model import find_red_box

        image = Image.open(io.BytesIO(find_screenshots(request)[-1]))
        box = find_red_box(image)
        assert box, "the screenshot has no red area"
        left, top, right, bottom = box
        x = round((left + right) / 2 / image.width * GRID_SIZE)
        y = round((top + bottom) / 2 / image.height * GRID_SIZE)
        call = create_call(f"call_{len(history)}", "click", {"x": x, "y": y})
        return Turn(f"resp_{len(history)}", {"text": "The button is visible.", "calls": [call]})


def create_handler_class(
    api: str, model: ScriptedModel | GroundingModel
) -> type[BaseHTTPRequestHandler]:
    wire_format = WIRE_FORMATS[api]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            pass

        def parse_request(self) -> bool:
            if not super().parse_request():
                return False
            if not re.fullmatch(ROUTES[api], self.path):
                self.send_error(HTTPStatus.NOT_FOUND, f"{api} has no route {self.path}")
                return False
            return True

        def run_model(self, request: Json) -> Turn:
            headers = {
                "accept_encoding": self.headers.get("Accept-Encoding", ""),
                "key": "".join(self.headers.get(name, "") for name in KEY_HEADERS),
            }
            return model.respond(request, parse_history(wire_format, request), headers)

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = self.run_model(request)
            rng = random.Random(turn.response_id)
            is_streamed = request.get("stream", api == "ollama") or "alt=sse" in self.path
            if is_streamed:
                events = list(wire_format.create_events(turn.response_id, turn.reply, rng))
                body = wire_format.frame_events(events).encode()
                content_type = "application/x-ndjson" if api == "ollama" else "text/event-stream"
            else:
                body = serialize(wire_format.create_body(turn.response_id, turn.reply)).encode()
                content_type = "application/json; charset=utf-8"
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            if turn.is_compressed:
                body = gzip.compress(body, mtime=0)
                self.send_header("Content-Encoding", "gzip")
            if is_streamed:
                self.send_header("Transfer-Encoding", "chunked")
            else:
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            for chunk in split_bytes(body, rng):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_streamed else chunk)
            if is_streamed:
                self.wfile.write(b"0\r\n\r\n")

        def do_GET(self) -> None:
            """Serves the WebSocket mode of the Responses API."""
            self.close_connection = True
            protocol = ServerProtocol()
            header_lines = [f"{name}: {value}" for name, value in self.headers.items()]
            data = "\r\n".join([self.requestline, *header_lines, "", ""]).encode()
            rng = random.Random(0)
            while data:
                protocol.receive_data(data)
                for event in protocol.events_received():
                    if isinstance(event, Request):
                        protocol.send_response(protocol.accept(event))
                    elif isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                        turn = self.run_model(json.loads(bytes(event.data)))
                        for message in wire_format.create_events(turn.response_id, turn.reply, rng):
                            protocol.send_text(serialize(message).encode())
                for chunk in split_bytes(b"".join(protocol.data_to_send()), rng):
                    self.wfile.write(chunk)
                data = b"" if protocol.close_expected() else self.connection.recv(65536)

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("api", choices=WIRE_FORMATS)
    parser.add_argument("--script", type=Path)
    separator_index = sys.argv.index("--")
    options = parser.parse_args(sys.argv[1:separator_index])
    sys.path.append(str(RIG_DIRECTORY))
    model = ScriptedModel(options.script) if options.script else GroundingModel()
    server = ThreadingHTTPServer(("127.0.0.1", 0), create_handler_class(options.api, model))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    command = [argument.replace("{url}", url) for argument in sys.argv[separator_index + 1 :]]
    sys.exit(subprocess.run(command, check=False).returncode)


if __name__ == "__main__":
    main()
