#!/usr/bin/env python3
"""Measures the latency and the memory of `tapscope record`, and prints Markdown tables.

    benches/proxy.py BINARY

Needs Pillow and Linux. If MITMPROXY_VENV names a Python environment with mitmproxy, its reverse
mode is measured too. The upstream responds at once, so none of a proxy's work overlaps a model's.
"""

import base64
import http.client
import io
import itertools
import json
import multiprocessing
import os
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from PIL import Image

HOST = "127.0.0.1"
SCREENSHOT_SIZE = (1920, 1080)
# Incompressible pixels that make a screenshot 1 MB in base64.
PHOTO_SIZE = (600, 408)
PREDICTED_POINT = [611, 645]
CORRECTED_POINT = [1173, 697]
CORRECTION_FLAGS = ("--space", "grid:1000", "--rewrite-to", "pixels")
# The number of timed requests for each number of screenshots in a request.
SAMPLE_COUNTS = {1: 100, 20: 25}
MEMORY_CHECKPOINTS = (100, 1000)
START_TIMEOUT_SECONDS = 60
PNG_END_LENGTH = 12


class Route(NamedTuple):
    """A way to reach the upstream."""

    label: str
    port: int
    expected_point: list[int] = PREDICTED_POINT


class Recorder(NamedTuple):
    route: Route
    process_id: int
    output_directory: Path


class UpstreamHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    call_numbers = itertools.count()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass

    def do_POST(self) -> None:
        remaining_length = int(self.headers["Content-Length"])
        while chunk := self.rfile.read(min(remaining_length, 1 << 18)):
            remaining_length -= len(chunk)
        call_number = next(self.call_numbers)
        call = {
            "type": "tool_use",
            "id": f"toolu_{call_number}",
            "name": "computer",
            "input": {"action": "left_click", "coordinate": PREDICTED_POINT},
        }
        message = {
            "id": f"msg_{call_number}",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [call],
            "stop_reason": "tool_use",
        }
        body = json.dumps(message).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def generate_screenshots() -> Iterator[bytes]:
    """Yields PNG files in base64. A text chunk makes each one distinct."""
    image = Image.new("RGB", SCREENSHOT_SIZE, "white")
    noise = random.Random(0).randbytes(PHOTO_SIZE[0] * PHOTO_SIZE[1] * 3)
    image.paste(Image.frombytes("RGB", PHOTO_SIZE, noise))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    png = buffer.getvalue()
    for index in itertools.count():
        data = b"Comment\0%d" % index
        checksum = zlib.crc32(b"tEXt" + data)
        chunk = struct.pack(f">I4s{len(data)}sI", len(data), b"tEXt", data, checksum)
        yield base64.b64encode(png[:-PNG_END_LENGTH] + chunk + png[-PNG_END_LENGTH:])


class Agent:
    """An Anthropic Messages conversation on one connection, which resends its latest turns."""

    def __init__(self, route: Route, screenshot_count: int) -> None:
        self.route = route
        self.connection = http.client.HTTPConnection(HOST, route.port)
        self.turns: deque[bytes] = deque(maxlen=screenshot_count)
        self.call = {
            "type": "tool_use",
            "id": "t",
            "name": "computer",
            "input": {"action": "screenshot"},
        }
        self.request_length = 0

    def send_screenshot(self, screenshot: bytes) -> float:
        """Returns the milliseconds from the request's first byte to the response's last."""
        source = {"type": "base64", "media_type": "image/png", "data": "SCREENSHOT"}
        image = {"type": "image", "source": source}
        result = {"type": "tool_result", "tool_use_id": self.call["id"], "content": [image]}
        messages = [
            {"role": "assistant", "content": [self.call]},
            {"role": "user", "content": [result]},
        ]
        turn = ",".join(map(json.dumps, messages)).encode()
        self.turns.append(turn.replace(b"SCREENSHOT", screenshot))
        goal = b'{"role":"user","content":"Open the settings."}'
        body = b'{"model":"m","max_tokens":1000,"messages":[%b]}' % b",".join([goal, *self.turns])
        self.request_length = len(body)

        start_time = time.perf_counter()
        self.connection.request("POST", "/v1/messages", body, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        content = response.read()
        elapsed_ms = (time.perf_counter() - start_time) * 1000

        if response.status != HTTPStatus.OK:
            sys.exit(f"{self.route.label}: expected status 200, got {response.status}: {content!r}")
        if response.will_close:
            sys.exit(f"{self.route.label} did not keep the connection alive")
        (call,) = json.loads(content)["content"]
        if call["input"]["coordinate"] != self.route.expected_point:
            sys.exit(f"{self.route.label}: expected {self.route.expected_point}, got {call}")
        self.call = call
        return elapsed_ms


@contextmanager
def start_upstream() -> Iterator[Route]:
    """Serves from another process, which does not share the client's interpreter lock."""
    with ThreadingHTTPServer((HOST, 0), UpstreamHandler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield Route("Direct", server.server_port)
        finally:
            process.kill()
            process.join()


@contextmanager
def start_process(command: Sequence[str | Path]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_recorder(binary: Path, upstream: Route, *, is_correcting: bool) -> Iterator[Recorder]:
    with tempfile.TemporaryDirectory() as directory:
        command: list[str | Path] = [binary, "record", "--api", "anthropic", "--out", directory]
        command += ["--base-url", f"http://{HOST}:{upstream.port}"]
        command += CORRECTION_FLAGS if is_correcting else ()
        with start_process(command) as process:
            port = process.stdout and urlsplit(process.stdout.readline().strip()).port
            if not port:
                sys.exit(f"{binary} record printed no base URL")
            if is_correcting:
                route = Route("`record --rewrite-to`", port, CORRECTED_POINT)
            else:
                route = Route("`record`", port)
            yield Recorder(route, process.pid, Path(directory))


@contextmanager
def start_mitmproxy(environment: Path, upstream: Route) -> Iterator[Route]:
    """It only forwards, and saves no flow."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        mode = f"reverse:http://{HOST}:{upstream.port}@{HOST}:{port}"
        flags = ["--quiet", "--mode", mode, "--set", f"confdir={directory}"]
        with start_process([environment / "bin/mitmdump", *flags]) as process:
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"mitmdump did not listen on port {port}")
                time.sleep(0.05)
            yield Route("mitmproxy, reverse mode", port)


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def count_steps(directory: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in directory.glob("*.jsonl"))


def check_step_count(recorder: Recorder, expected_count: int) -> None:
    """Exits unless every exchange is recorded, since a proxy that drops them is faster."""
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while (count := count_steps(recorder.output_directory)) != expected_count:
        if time.monotonic() > deadline:
            sys.exit(f"{recorder.route.label}: expected {expected_count} steps, got {count}")
        time.sleep(0.05)


def read_resident_mb(process_id: int) -> float:
    page_count = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def benchmark_latency(binary: Path, upstream: Route) -> None:
    screenshots = generate_screenshots()
    rng = random.Random(0)
    with ExitStack() as stack:
        recorders = [
            stack.enter_context(start_recorder(binary, upstream, is_correcting=is_correcting))
            for is_correcting in (False, True)
        ]
        routes = [upstream, *(recorder.route for recorder in recorders)]
        if environment := os.environ.get("MITMPROXY_VENV"):
            routes.append(stack.enter_context(start_mitmproxy(Path(environment), upstream)))
        print_header(
            "Request",
            "Route",
            "Median, ms",
            "90th percentile, ms",
            "Added, ms",
            "Ratio to mitmproxy",
        )
        for screenshot_count, sample_count in SAMPLE_COUNTS.items():
            agents = [Agent(route, screenshot_count) for route in routes]
            latencies: dict[Agent, list[float]] = {agent: [] for agent in agents}
            # The first rounds fill the history, and are not reported.
            for screenshot in itertools.islice(screenshots, screenshot_count + sample_count):
                # Shuffling exposes every route to the same drift, and to the same predecessors.
                for agent in rng.sample(agents, len(agents)):
                    latencies[agent].append(agent.send_screenshot(screenshot))
            samples = [latencies[agent][screenshot_count:] for agent in agents]
            medians = [statistics.median(values) for values in samples]
            for agent, values, median in zip(agents, samples, medians, strict=True):
                added_ms = median - medians[0]
                print_row(
                    f"{agent.request_length / 1e6:.0f} MB",
                    agent.route.label,
                    f"{median:.1f}",
                    f"{statistics.quantiles(values, n=10)[-1]:.1f}",
                    f"{added_ms:.1f}",
                    f"{added_ms / (medians[-1] - medians[0]):.2f}" if environment else "",
                )
        for recorder in recorders:
            check_step_count(recorder, sum(map(sum, SAMPLE_COUNTS.items())))


def benchmark_memory(binary: Path, upstream: Route) -> None:
    print_header("1 MB requests", *(f"Resident MB after {count:,}" for count in MEMORY_CHECKPOINTS))
    for is_correcting in (False, True):
        with start_recorder(binary, upstream, is_correcting=is_correcting) as recorder:
            agent = Agent(recorder.route, screenshot_count=1)
            screenshots = itertools.islice(generate_screenshots(), MEMORY_CHECKPOINTS[-1])
            cells = []
            for exchange_count, screenshot in enumerate(screenshots, start=1):
                agent.send_screenshot(screenshot)
                if exchange_count in MEMORY_CHECKPOINTS:
                    check_step_count(recorder, exchange_count)
                    cells.append(f"{read_resident_mb(recorder.process_id):.1f}")
            print_row(recorder.route.label, *cells)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    binary = Path(sys.argv[1]).absolute()
    with start_upstream() as upstream:
        benchmark_latency(binary, upstream)
        benchmark_memory(binary, upstream)


if __name__ == "__main__":
    main()
