#!/usr/bin/env python3
"""Times any viewer by polling the framebuffer. Needs Pillow, Xvfb, xdotool and libXtst.

    time_to_pixels.py [OPTIONS] -- COMMAND...

COMMAND must show a run written by make_run.py. Prints one JSON object:
  open_ms         from starting COMMAND until a screenshot is on screen
  step_ms         with --steps: median time from the Right key until the next screenshot
  max_step_ms     with --steps: the maximum of those times
  idle_cpu        with --steps: cores used over two seconds with no input
  follow_percent  with --follow: percent of one core used while the trace grows
  peak_mb         peak resident memory, summed over COMMAND's processes
"""

import argparse
import ctypes
import json
import mmap
import os
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from make_run import PANEL_COLORS, format_image_name

SCREEN_WIDTH = 1600
SCREEN_HEIGHT = 1000
SAMPLE_SPACING = 50
MIN_PANEL_FRACTION = 0.03
# Maps a channel to 0 or 255 if it is within 48 of either, and otherwise to None.
QUANTIZED_CHANNEL = [0] * 48 + [None] * 160 + [255] * 48
XK_RIGHT = 0xFF53
POLL_INTERVAL_SECONDS = 0.003
TIMEOUT_SECONDS = 45
APPENDS_PER_SECOND = 10
IDLE_THRESHOLD_CORES = 0.1


@dataclass
class ResourceUsage:
    cpu_seconds: float = 0
    peak_mb: float = 0


class Framebuffer:
    """Xvfb's screen, memory-mapped from its XWD file."""

    def __init__(self, directory: Path) -> None:
        with (directory / "Xvfb_screen0").open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        header = struct.unpack(">25I", self.data[:100])
        header_size = header[0]
        stride = header[12]
        colormap_size = header[19] * 12
        self.sample_offsets = [
            header_size + colormap_size + y * stride + x * 4
            for y in range(SAMPLE_SPACING // 2, SCREEN_HEIGHT, SAMPLE_SPACING)
            for x in range(SAMPLE_SPACING // 2, SCREEN_WIDTH, SAMPLE_SPACING)
        ]

    def detect_panel(self) -> int | None:
        """Returns the index in PANEL_COLORS of the panel that is on screen, if any."""
        data = self.data
        table = QUANTIZED_CHANNEL
        counts = Counter(
            (table[data[offset + 2]], table[data[offset + 1]], table[data[offset]])
            for offset in self.sample_offsets
        )
        color = max(PANEL_COLORS, key=counts.__getitem__)
        if counts[color] < MIN_PANEL_FRACTION * len(self.sample_offsets):
            return None
        return PANEL_COLORS.index(color)


@dataclass
class Viewer:
    process: subprocess.Popen[bytes]
    framebuffer: Framebuffer
    environment: dict[str, str]

    def read_usage(self) -> ResourceUsage:
        """Sums over the process's session, which includes a launcher's children."""
        usage = ResourceUsage()
        for directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):  # The process has exited.
                fields = (directory / "stat").read_text().rpartition(")")[2].split()
                if int(fields[3]) == self.process.pid:
                    tick_count = int(fields[11]) + int(fields[12])
                    usage.cpu_seconds += tick_count / os.sysconf("SC_CLK_TCK")
                    peak_kb = (directory / "status").read_text().split("VmHWM:")[1].split()[0]
                    usage.peak_mb += int(peak_kb) / 1024
        return usage

    def check_running(self) -> None:
        if self.process.poll() is not None and not self.read_usage().peak_mb:
            sys.exit(f"the viewer exited early, with status {self.process.returncode}")

    def run_xdotool(self, *arguments: str) -> None:
        subprocess.run(["xdotool", *arguments], env=self.environment, check=True)

    def focus_window(self) -> None:
        self.run_xdotool("mousemove", str(SCREEN_WIDTH - 10), str(SCREEN_HEIGHT - 10))
        self.run_xdotool("search", "--onlyvisible", "--name", ".", "windowfocus")

    def wait_until(self, description: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.check_running()
            if time.monotonic() > deadline:
                sys.exit(f"timed out after {TIMEOUT_SECONDS} s waiting for {description}")
            time.sleep(POLL_INTERVAL_SECONDS)

    def wait_for_panel(self, description: str, index: int) -> None:
        self.wait_until(description, lambda: self.framebuffer.detect_panel() == index)

    def measure_cores(self, workload: Callable[[], None]) -> float:
        """Returns the mean number of cores that the viewer uses while `workload` runs."""
        start_cpu_seconds = self.read_usage().cpu_seconds
        start_time = time.perf_counter()
        workload()
        elapsed_seconds = time.perf_counter() - start_time
        return (self.read_usage().cpu_seconds - start_cpu_seconds) / elapsed_seconds

    def is_idle(self) -> bool:
        return self.measure_cores(lambda: time.sleep(0.5)) < IDLE_THRESHOLD_CORES


def measure_step_times(viewer: Viewer, options: argparse.Namespace) -> Iterator[float]:
    """Yields milliseconds. Keys go through XTest directly, to exclude xdotool's startup."""
    viewer.focus_window()
    first_key = ["key", options.first_key] if options.first_key else []
    viewer.run_xdotool("sleep", "1", *first_key, "sleep", "3")
    x11 = ctypes.CDLL("libX11.so.6")
    xtest = ctypes.CDLL("libXtst.so.6")
    x11.XOpenDisplay.restype = ctypes.c_void_p
    display = ctypes.c_void_p(x11.XOpenDisplay(viewer.environment["DISPLAY"].encode()))
    keycode = x11.XKeysymToKeycode(display, XK_RIGHT) & 0xFF
    for index in range(options.steps):
        panel = viewer.framebuffer.detect_panel()
        time.sleep(options.pause)
        if panel is None or viewer.framebuffer.detect_panel() != panel:
            sys.exit("the viewer advances without input; pause it with --first-key")
        start_time = time.perf_counter()
        for is_press in (True, False):
            xtest.XTestFakeKeyEvent(display, keycode, is_press, 0)
        x11.XFlush(display)
        viewer.wait_for_panel(f"step {index + 1}", (panel + 1) % len(PANEL_COLORS))
        yield (time.perf_counter() - start_time) * 1000


def measure_following(viewer: Viewer, trace_path: Path, duration_seconds: float) -> float:
    """Returns the percent of one core used while steps are appended. Restores the trace."""
    lines = trace_path.read_text().splitlines()
    original_size = trace_path.stat().st_size
    last_step = json.loads(lines[-1])
    # The final step gets a panel that neither the first nor the last original step has.
    used_panels = {0, (len(lines) - 1) % len(PANEL_COLORS)}
    final_panel = min(set(range(len(PANEL_COLORS))) - used_panels)

    def append_step(fields: dict[str, str]) -> None:
        with trace_path.open("a") as trace:
            trace.write(json.dumps(last_step | fields) + "\n")

    def append_steps() -> None:
        start_time = time.perf_counter()
        for count in range(1, round(duration_seconds * APPENDS_PER_SECOND) + 1):
            append_step({"instruction": f"Appended step {count}"})
            time.sleep(max(0, start_time + count / APPENDS_PER_SECOND - time.perf_counter()))

    def shows_final_step() -> bool:
        viewer.run_xdotool("key", "End", "sleep", "0.3")
        return viewer.framebuffer.detect_panel() == final_panel

    viewer.focus_window()
    viewer.wait_until("the run to finish loading", viewer.is_idle)
    try:
        cores = viewer.measure_cores(append_steps)
        # A viewer that ignored the appends would otherwise get the best result.
        append_step({"image": format_image_name(final_panel)})
        viewer.wait_until("the last appended step", shows_final_step)
    finally:
        os.truncate(trace_path, original_size)
    return cores * 100


def measure_viewer(options: argparse.Namespace, directory: Path, display: str) -> dict[str, float]:
    variables = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "TAPSCOPE_DATA_DIR")
    environment = os.environ | dict.fromkeys(variables, str(directory)) | {"DISPLAY": display}
    environment.pop("WAYLAND_DISPLAY", None)
    framebuffer = Framebuffer(directory)
    start_time = time.perf_counter()
    process = subprocess.Popen(
        options.command, env=environment, start_new_session=True, stdout=sys.stderr
    )
    viewer = Viewer(process, framebuffer, environment)
    try:
        viewer.wait_until("the first screenshot", lambda: framebuffer.detect_panel() is not None)
        result = {"open_ms": (time.perf_counter() - start_time) * 1000}
        if options.steps:
            step_times = list(measure_step_times(viewer, options))
            result["step_ms"] = statistics.median(step_times)
            result["max_step_ms"] = max(step_times)
            time.sleep(3)
            result["idle_cpu"] = viewer.measure_cores(lambda: time.sleep(2))
        if options.follow:
            result["follow_percent"] = measure_following(viewer, options.follow, options.duration)
        result["peak_mb"] = viewer.read_usage().peak_mb
        viewer.check_running()
        return {name: round(value, 2) for name, value in result.items()}
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def start_xvfb(framebuffer_directory: Path) -> Iterator[str]:
    """Yields the value for DISPLAY."""
    # Disabling Composite rules out translucent windows, which software Vulkan draws black.
    flags = "-displayfd 1 -nolisten tcp -extension Composite"
    screen = ["-screen", "0", f"{SCREEN_WIDTH}x{SCREEN_HEIGHT}x24"]
    command = ["Xvfb", *flags.split(), *screen, "-fbdir", str(framebuffer_directory)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout is not None
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--steps", type=int, default=0, help="number of Right key presses to time")
    add("--pause", type=float, default=0.4, help="seconds before each key press")
    add("--first-key", help="a key to press once before timing, such as space")
    add("--follow", type=Path, metavar="TRACE", help="append 10 steps a second to this file")
    add("--duration", type=float, default=6, help="seconds to append for")
    add("command", nargs="+")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with tempfile.TemporaryDirectory() as directory, start_xvfb(Path(directory)) as display:
        print(json.dumps(measure_viewer(options, Path(directory), display)))


if __name__ == "__main__":
    main()
