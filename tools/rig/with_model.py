#!/usr/bin/env python3
"""Runs a command against a mock vision endpoint with configurable faults. Needs Pillow.

    with_model.py [OPTIONS] -- COMMAND...      each {url} in COMMAND becomes the endpoint's URL

The endpoint listens on loopback and serves Anthropic Messages, OpenAI Chat Completions, OpenAI
Responses and Gemini generateContent. It decodes the request's last image, locates the center of
its pure red area, applies the faults, and responds with that point as text.
"""

import argparse
import base64
import hashlib
import io
import itertools
import json
import math
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image, ImageChops

COLOR_TOLERANCE = 8
PATCH_SIZE = 28
OUTPUT_TOKEN_COUNT = 9
# Searching a 6K image takes 200 MB.
MAX_CONCURRENT_DECODES = 4
ERROR_TYPES = {
    HTTPStatus.BAD_REQUEST: "invalid_request_error",
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.NOT_FOUND: "not_found_error",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
}


def find_base64_images(node: object) -> Iterator[str]:
    if isinstance(node, str) and node.startswith("data:image/"):
        yield node.partition(",")[2]
    elif isinstance(node, dict):
        has_media_type = node.keys() & {"media_type", "mimeType", "mime_type"}
        if has_media_type and isinstance(node.get("data"), str):
            yield node["data"]
        else:
            yield from find_base64_images(list(node.values()))
    elif isinstance(node, list):
        for child in node:
            yield from find_base64_images(child)


def find_red_box(image: Image.Image) -> tuple[int, int, int, int] | None:
    red, green, blue = image.convert("RGB").split()
    red_mask = red.point(lambda value: 255 * (value > 255 - COLOR_TOLERANCE))
    other_channels = ImageChops.lighter(green, blue)
    other_mask = other_channels.point(lambda value: 255 * (value < COLOR_TOLERANCE))
    return ImageChops.darker(red_mask, other_mask).getbbox()


def predict_point(image: Image.Image, options: argparse.Namespace, rng: random.Random) -> str:
    box = find_red_box(image)
    if box is None:
        return "I cannot find that element."
    left, top, right, bottom = box
    width, height = image.size
    x = (left + right) / 2
    y = (top + bottom) / 2
    if rng.random() < options.outlier_rate:
        x = rng.uniform(0, width)
        y = rng.uniform(0, height)
    x += rng.gauss(0, options.noise)
    y += rng.gauss(0, options.noise)
    if options.grid:
        scale_x = options.grid / width
        scale_y = options.grid / height
    else:
        area_scale = math.sqrt(options.area / (width * height))
        scale_x = scale_y = min(1, options.long_edge / max(width, height), area_scale)
    x = round(x * scale_x)
    y = round(y * scale_y)
    return f"({y}, {x})" if options.yx else f"({x}, {y})"


def create_response(path: str, model: str, text: str, token_count: int) -> dict[str, object] | None:
    """Returns the body for the API that serves `path`, or None if there is none."""
    usage = {"input_tokens": token_count, "output_tokens": OUTPUT_TOKEN_COUNT}
    total_tokens = token_count + OUTPUT_TOKEN_COUNT
    if path.endswith("/v1/messages"):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "stop_reason": "end_turn",
            "content": [{"type": "text", "text": text}],
            "usage": usage,
        }
    if path.endswith("/v1/chat/completions"):
        message = {"role": "assistant", "content": text}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {
                "prompt_tokens": token_count,
                "completion_tokens": OUTPUT_TOKEN_COUNT,
                "total_tokens": total_tokens,
            },
        }
    if path.endswith("/v1/responses"):
        item = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        return {
            "id": "resp_1",
            "object": "response",
            "status": "completed",
            "model": model,
            "output": [item],
            "usage": usage | {"total_tokens": total_tokens},
        }
    if path.endswith(":generateContent"):
        content = {"role": "model", "parts": [{"text": text}]}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "modelVersion": model,
            "usageMetadata": {
                "promptTokenCount": token_count,
                "candidatesTokenCount": OUTPUT_TOKEN_COUNT,
            },
        }
    return None


def create_handler_class(options: argparse.Namespace) -> type[BaseHTTPRequestHandler]:
    request_numbers = itertools.count(1)
    decode_semaphore = threading.Semaphore(MAX_CONCURRENT_DECODES)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request_number = next(request_numbers)
            try:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                images = [base64.urlsafe_b64decode(data) for data in find_base64_images(request)]
            except ValueError:
                return self.send_api_error(HTTPStatus.BAD_REQUEST)
            if options.log:
                digests = [hashlib.sha256(data).hexdigest() for data in images]
                with open(options.log, "a") as log:
                    print(json.dumps({"path": self.path, "images": digests}), file=log)
            time.sleep(options.delay)
            header_values = self.headers.values()
            if options.key and not any(value.endswith(options.key) for value in header_values):
                return self.send_api_error(HTTPStatus.UNAUTHORIZED)
            if options.fail_every and request_number % options.fail_every == 0:
                return self.send_api_error(HTTPStatus.TOO_MANY_REQUESTS)
            rng = random.Random(f"{options.seed} {request_number}")
            try:
                with decode_semaphore, Image.open(io.BytesIO(images[-1])) as image:
                    token_count = math.prod(math.ceil(side / PATCH_SIZE) for side in image.size)
                    text = predict_point(image, options, rng)
                    image.close()  # Frees the pixels before the semaphore is released.
            except (IndexError, OSError):
                return self.send_api_error(HTTPStatus.BAD_REQUEST)
            path = self.path.partition("?")[0]
            body = create_response(path, request.get("model", "mock"), text, token_count)
            if body is None:
                return self.send_api_error(HTTPStatus.NOT_FOUND)
            return self.send_json(HTTPStatus.OK, body)

        def send_api_error(self, status: HTTPStatus) -> None:
            error = {"type": ERROR_TYPES[status], "message": ERROR_TYPES[status].replace("_", " ")}
            self.send_json(status, {"type": "error", "error": error})

        def send_json(self, status: HTTPStatus, body: object) -> None:
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, format: str, *args: object) -> None:
            """Disables the access log, which would mix with the command's stderr."""

    return Handler


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--long-edge", type=float, default=math.inf, help="downscale to this long edge first")
    add("--area", type=float, default=math.inf, help="downscale to this pixel count first")
    add("--grid", type=float, help="respond on a 0-N grid, regardless of the prompt")
    add("--yx", action="store_true", help="write y before x")
    add("--noise", type=float, default=0, help="standard deviation of the error, in pixels")
    add("--outlier-rate", type=float, default=0, help="fraction of uniformly random predictions")
    add("--fail-every", type=int, default=0, help="respond to every Nth request with HTTP 429")
    add("--delay", type=float, default=0, help="seconds before each response")
    add("--key", help="require this API key")
    add("--log", help="append each request's path and image digests to this file")
    add("--seed", default="1")
    add("command", nargs="+")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    ThreadingHTTPServer.request_queue_size = 1024
    server = ThreadingHTTPServer(("127.0.0.1", 0), create_handler_class(options))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    child = subprocess.Popen([argument.replace("{url}", url) for argument in options.command])
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
