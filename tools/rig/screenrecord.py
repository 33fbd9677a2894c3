"""A mock of Android's screenrecord, which encodes the simulated screen as real H.264."""

import getopt
import sys
import time
from fractions import Fraction

import android
from android import JsonObject, Size

try:
    import av
except ImportError as error:
    android.exit_with(1, f"screenrecord needs PyAV from tools/requirements.txt: {error}")

FRAME_RATE = 30
DEFAULT_TIME_LIMIT_SECONDS = 180
OPAQUE_BLACK = b"\0\0\0\xff"
# A slice with no parameter sets.
CORRUPT_STREAM = b"\0\0\0\1\x65\x88\x84\x21\xa0"


def render_frame(screen: JsonObject) -> av.VideoFrame:
    png_name = f"{screen['name']}.png"
    if android.has_state(png_name):
        with av.open(f"/state/{png_name}") as container:
            return next(container.decode(video=0))
    rows = android.render_screen(screen)
    return av.VideoFrame.from_bytes(b"".join(rows), len(rows[0]) // 4, len(rows), format="rgba")


def fit_frame(frame: av.VideoFrame, size: Size) -> list[bytes]:
    """Returns RGBA rows of `size`, with `frame` scaled to fit and centered."""
    scale = min(size.width / frame.width, size.height / frame.height)
    width = round(frame.width * scale)
    height = round(frame.height * scale)
    plane = frame.reformat(width, height, "rgba").planes[0]
    pixels = bytes(plane)
    rows = [OPAQUE_BLACK * size.width] * size.height
    left_bar = OPAQUE_BLACK * ((size.width - width) // 2)
    right_bar = OPAQUE_BLACK * ((size.width - width + 1) // 2)
    for y in range(height):
        row = pixels[y * plane.line_size : y * plane.line_size + width * 4]
        rows[(size.height - height) // 2 + y] = left_bar + row + right_bar
    return rows


def create_encoder(size: Size, bit_rate: int) -> av.VideoCodecContext:
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height = size
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, FRAME_RATE)
    encoder.bit_rate = bit_rate
    encoder.thread_count = 1
    encoder.options = {"preset": "superfast", "tune": "zerolatency"}
    return encoder


def write_output(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def stream_frames(size: Size, bit_rate: int, display_id: str) -> None:
    """Emits a frame whenever the screen has changed, until the time limit."""
    encoder = create_encoder(size, bit_rate)
    time_limit = float(android.read_state("video_time_limit") or DEFAULT_TIME_LIMIT_SECONDS)
    start_time = time.monotonic()
    previous_state = None
    rows: list[bytes] = []
    previous_rows: list[bytes] = []
    while (elapsed := time.monotonic() - start_time) < time_limit:
        try:
            screen = android.load_visible_screen(display_id)
            if (state := (screen, android.get_logical_size())) != previous_state:
                rows = fit_frame(render_frame(screen), size)
                previous_state = state
        except (KeyError, ValueError):
            continue  # A test is rewriting a state file.
        if (visible_rows := android.scroll_rows(rows)) != previous_rows:
            previous_rows = visible_rows
            frame = av.VideoFrame.from_bytes(b"".join(visible_rows), *size, format="rgba")
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709")
            frame.pts = int(elapsed * FRAME_RATE)
            write_output(b"".join(map(bytes, encoder.encode(frame))))
        time.sleep((start_time - time.monotonic()) % (1 / FRAME_RATE))


def run_screenrecord(arguments: list[str]) -> None:
    names = ["output-format=", "size=", "bit-rate="]
    if android.get_sdk() >= 30:
        names.append("display-id=")
    try:
        option_pairs, paths = getopt.gnu_getopt(arguments, "", names)
    except getopt.GetoptError as error:
        android.exit_with(2, f"screenrecord: {error}")
    options = dict(option_pairs)
    if options.get("--output-format") != "h264" or paths != ["-"]:
        android.exit_with(2, "this mock supports only --output-format=h264 -")
    display_id = options.get("--display-id", android.PHYSICAL_DISPLAY_IDS[0])
    if display_id not in android.list_physical_display_ids():
        android.exit_with(2, "Invalid physical display ID")
    size = android.get_logical_size()
    if "--size" in options:
        size = android.parse_size(options["--size"])

    android.hold_running_lock("screenrecord")
    write_output(android.read_state("banner").encode())
    if android.read_state("video_error") == "corrupt":
        write_output(CORRUPT_STREAM)
        time.sleep(DEFAULT_TIME_LIMIT_SECONDS)
    elif android.has_state("video_error"):
        android.exit_with(1, "ERROR: unable to create video/avc codec instance")
    else:
        stream_frames(size, int(options.get("--bit-rate", 20_000_000)), display_id)
