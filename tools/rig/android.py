"""Mocks of Android's wm, input, screencap, dumpsys, uiautomator and getprop.

They run under the real adbd and keep their state in /state, which is the host's $RIG_STATE.
Every call starts an interpreter, so this module imports little.
"""

import json
import os
import struct
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

T = TypeVar("T")
JsonObject = dict[str, Any]

PHYSICAL_DISPLAY_IDS = ("4619827259835644672", "4619827551948147201")
RELEASES = {28: "9", 29: "10", 30: "11", 31: "12", 32: "12", 33: "13", 34: "14", 35: "15", 36: "16"}
INPUT_USAGE = "Usage: input [<source>] [-d DISPLAY_ID] <command> [<arg>...]"
INPUT_SOURCES = ("touchscreen", "keyboard", "mouse", "stylus", "touchpad", "dpad")
DEFAULT_SWIPE_MS = 300
MIN_DRAG_MS = 400
SIGKILL = 9
SCROLL_SCREENS_PER_SECOND = 0.4
PIXEL_FORMAT_RGBA_8888 = 1
PIXEL_FORMAT_RGBA_1010102 = 43
MULTI_DISPLAY_WARNING = (
    "[Warning] Multiple displays were found, but no display id was specified! Defaulting to the "
    "first display found, however this default is not guaranteed to be consistent across captures. "
    "A display id should be specified.\nA display ID can be specified with the [-d display-id] "
    'option.\nSee "dumpsys SurfaceFlinger --display-id" for valid display IDs.'
)
# A 3x5 bitmap font, with one octal digit per row.
GLYPH_ROWS = (
    "25755 65656 34443 65556 74647 74644 34553 55755 72227 11152 55655 44447 57755 65555 "
    "25552 65644 25573 65655 34216 72222 55557 55552 55775 55255 55222 71247 00700"
)
GLYPHS = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ-", GLYPH_ROWS.split(), strict=True))
XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "&#10;"})


class Size(NamedTuple):
    width: int
    height: int

    def rotate(self, quarter_turns: int) -> "Size":
        return Size(self.height, self.width) if quarter_turns % 2 else self


class Display(NamedTuple):
    logical_id: int
    physical_id: str
    rotation: int
    logical_size: Size
    # The panel's size before rotation.
    natural_size: Size


def has_state(name: str) -> bool:
    return os.path.exists(f"/state/{name}")


def read_state(name: str, default: str = "") -> str:
    try:
        with open(f"/state/{name}") as file:
            return file.read().strip()
    except FileNotFoundError:
        return default


def write_state(name: str, content: str) -> None:
    """Writes atomically, since other mocks and the test read concurrently."""
    with open(f"/state/.{name}.{os.getpid()}", "w") as file:
        file.write(content)
    os.replace(file.name, f"/state/{name}")


def remove_state(name: str) -> None:
    if has_state(name):
        os.remove(f"/state/{name}")


def read_state_bytes(name: str) -> bytes:
    with open(f"/state/{name}", "rb") as file:
        return file.read()


def append_log(name: str, entry: object) -> None:
    with open(f"/state/{name}", "a") as file:
        file.write(json.dumps(entry) + "\n")


def exit_with(status: int, message: str = "") -> NoReturn:
    if message:
        print(message, file=sys.stderr)
    sys.exit(status)


def get_sdk() -> int:
    return int(read_state("sdk"))


def get_rotation() -> int:
    return int(read_state("rotation"))


def parse_size(text: str) -> Size:
    return Size(*map(int, text.split("x")))


def get_logical_size() -> Size:
    """Returns the size of the space that taps, captures and dump bounds share."""
    size = parse_size(read_state("override_size") or read_state("physical_size"))
    return size.rotate(get_rotation())


def list_physical_display_ids() -> Sequence[str]:
    return PHYSICAL_DISPLAY_IDS if has_state("multi_display") else PHYSICAL_DISPLAY_IDS[:1]


def get_active_display_id() -> str:
    """Returns the physical display that shows logical display 0."""
    return PHYSICAL_DISPLAY_IDS[1 if read_state("multi_display") == "folded" else 0]


def load_screen() -> JsonObject:
    """Returns the current entry of screens.json, with its `name` and each button's `bounds`."""
    if pending := read_state("pending"):
        next_name, due_time = json.loads(pending)
        if time.time() >= due_time:
            write_state("screen", next_name)
            remove_state("pending")
    name = read_state("screen")
    screen: JsonObject = json.loads(read_state("screens.json"))[name]
    screen["name"] = name
    for button in screen.setdefault("buttons", []):
        if "bounds" not in button:
            edges = zip(button["fraction"], get_logical_size() * 2, strict=True)
            button["bounds"] = [round(fraction * length) for fraction, length in edges]
    return screen


def navigate_to(screen_name: str) -> None:
    if delay_ms := read_state("delay_ms"):
        write_state("pending", json.dumps([screen_name, time.time() + int(delay_ms) / 1000]))
    else:
        write_state("screen", screen_name)


def run_wm(arguments: list[str]) -> None:
    setting, *values = arguments or [""]
    if setting not in ("size", "density"):
        exit_with(255, f"Unknown command: {setting}")
    physical_value = read_state("physical_size" if setting == "size" else "density")
    override_name = f"override_{setting}"
    part_count = 2 if setting == "size" else 1
    if not values or values[0] == "-d":
        print(f"Physical {setting}: {physical_value}")
        if (read_state(override_name) or physical_value) != physical_value:
            print(f"Override {setting}: {read_state(override_name)}")
    elif values[0] == "reset":
        remove_state(override_name)
    elif [part.isdigit() for part in values[0].split("x")] == [True] * part_count:
        write_state(override_name, values[0])
    else:
        exit_with(255, f"Error: bad {setting} {values[0]}")


class InputCommand:
    """One invocation of `input`."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.remaining_arguments = list(arguments)
        self.log_entry: JsonObject = {"argv": arguments, "result": "error", "hit": None}
        self.log_entry["time"] = time.time()
        self.screen = load_screen()
        self.subcommand = ""
        self.hit_button: JsonObject = {}
        self.next_screen: str | None = None

    def throw(self, exception: str, message: str) -> NoReturn:
        """Exits as each SDK level does on an uncaught Java exception."""
        trace = (
            f"java.lang.{exception}: {message}\n"
            "\tat android.os.Binder.execTransact(Binder.java:1275)"
        )
        if get_sdk() >= 31:
            exit_with(255, f"\nException occurred while executing '{self.arguments[0]}':\n{trace}")
        if exception == "IllegalArgumentException":
            exit_with(0, f"{INPUT_USAGE}\n\nError: {message}")
        if get_sdk() >= 29:
            exit_with(1, trace)
        exit_with(137, "Killed")

    def pop_argument(self, parse: Callable[[str], T]) -> T:
        if not self.remaining_arguments:
            message = f'Argument expected after "{self.arguments[-1]}"'
            self.throw("IllegalArgumentException", message)
        try:
            return parse(self.remaining_arguments.pop(0))
        except ValueError:
            message = f"Error: Invalid arguments for command: {self.subcommand}"
            self.throw("IllegalArgumentException", message)

    def pop_point(self) -> list[float]:
        return [self.pop_argument(float), self.pop_argument(float)]

    def check_permission(self) -> None:
        if not has_state("refuse"):
            return
        self.log_entry["result"] = "refused"
        message = "Injecting to another application requires INJECT_EVENTS permission"
        if get_sdk() >= 33:
            message = (
                "Injecting input events requires the caller (or the source of the "
                "instrumentation, if any) to have the INJECT_EVENTS permission."
            )
        self.throw("SecurityException", message)

    def press_button_at(self, x: float, y: float) -> None:
        for button in reversed(self.screen["buttons"]):
            left, top, right, bottom = button["bounds"]
            if left <= x < right and top <= y < bottom:
                self.hit_button = button
                self.next_screen = button.get("goto")
                return

    def inject_tap(self) -> None:
        point = self.pop_point()
        self.check_permission()
        self.press_button_at(*point)

    def inject_swipe(self) -> None:
        is_drag = self.subcommand == "draganddrop"
        start = self.pop_point()
        end = self.pop_point()
        duration_ms = self.pop_argument(int) if self.remaining_arguments else DEFAULT_SWIPE_MS
        if duration_ms < 0:
            duration_ms = DEFAULT_SWIPE_MS
        self.check_permission()
        time.sleep(max(duration_ms, MIN_DRAG_MS if is_drag else 0) / 1000)
        if start == end:
            self.press_button_at(*start)
        else:
            self.next_screen = self.screen.get("on_drag" if is_drag else "on_swipe")

    def inject_motion_event(self) -> None:
        action = self.pop_argument(str).upper()
        if action not in ("DOWN", "MOVE", "UP") and (action != "CANCEL" or get_sdk() < 31):
            self.throw("IllegalArgumentException", f"Unknown action: {action}")
        point = [] if action == "CANCEL" else self.pop_point()
        self.check_permission()
        down_point = json.loads(read_state("down_point", "null"))
        if action == "DOWN":
            write_state("down_point", json.dumps(point))
        elif action != "MOVE":
            remove_state("down_point")
        if action == "UP" and down_point == point:
            self.press_button_at(*point)
        elif action == "UP" and down_point:
            self.next_screen = self.screen.get("on_drag")

    def inject_text(self) -> None:
        text = self.pop_argument(str).replace("%s", " ")
        if not all(" " <= character <= "~" or character in "\t\n" for character in text):
            self.throw("NullPointerException", "Attempt to get length of null array")
        self.check_permission()
        self.log_entry["typed"] = text

    def inject_key_event(self) -> None:
        keys = [self.pop_argument(str), *self.remaining_arguments]
        self.check_permission()
        if any(key.removeprefix("KEYCODE_") in ("3", "4", "HOME", "BACK") for key in keys):
            self.next_screen = "home"

    def inject_key_combination(self) -> None:
        if len(self.remaining_arguments) < 2:
            self.throw("IllegalArgumentException", "keycombination requires at least 2 keycodes")
        self.check_permission()

    def run(self) -> None:
        if not self.arguments:
            print(INPUT_USAGE)
            return
        display_id = 0
        self.subcommand = self.pop_argument(str)
        if self.subcommand in INPUT_SOURCES:
            self.subcommand = self.pop_argument(str)
        if self.subcommand == "-d" and get_sdk() >= 29:
            display_id = self.pop_argument(int)
            self.subcommand = self.pop_argument(str)
        match self.subcommand:
            case "tap":
                self.inject_tap()
            case "swipe" | "draganddrop":
                self.inject_swipe()
            case "motionevent" if get_sdk() >= 29:
                self.inject_motion_event()
            case "text":
                self.inject_text()
            case "keyevent":
                self.inject_key_event()
            case "keycombination" if get_sdk() >= 31:
                self.inject_key_combination()
            case _ if get_sdk() >= 31:
                print(f"Unknown command: {self.subcommand}")
                return
            case _:
                self.throw("IllegalArgumentException", f"Error: Unknown command: {self.subcommand}")
        self.log_entry["result"] = "ok"
        if display_id <= 0:
            self.log_entry["hit"] = self.hit_button.get("id")
            if self.next_screen:
                navigate_to(self.next_screen)


def run_input(arguments: list[str]) -> None:
    command = InputCommand(arguments)
    try:
        command.run()
    finally:
        append_log("input.log", command.log_entry)


def render_screen(screen: JsonObject) -> list[bytearray]:
    """Returns rows of RGBA bytes, with the screen's name above its buttons."""
    width, height = get_logical_size()
    background = bytes.fromhex(screen.get("color", "ffffff") + "ff")
    rows = [bytearray(background * width) for _ in range(height)]

    def fill_rectangle(bounds: Sequence[int], color: str) -> None:
        left, top, right, bottom = (max(edge, 0) for edge in bounds)
        right = min(right, width)
        if left < right:
            pixels = bytes.fromhex(color + "ff") * (right - left)
            for row in rows[top:bottom]:
                row[left * 4 : right * 4] = pixels

    def draw_text(text: str, bounds: Sequence[int], color: str) -> None:
        left, top, right, bottom = bounds
        scale = min((right - left) // (4 * len(text) + 3), (bottom - top) // 12)
        text_left = (left + right - scale * (4 * len(text) - 1)) // 2
        text_top = (top + bottom - scale * 5) // 2
        for index, character in enumerate(text.upper()):
            for row_index, bits in enumerate(GLYPHS.get(character, "")):
                for column in range(3):
                    if int(bits) & (4 >> column):
                        x = text_left + scale * (4 * index + column)
                        y = text_top + scale * row_index
                        fill_rectangle((x, y, x + scale, y + scale), color)

    draw_text(screen["name"], (0, 0, width, height // 10), "202020")
    for button in screen["buttons"]:
        fill_rectangle(button["bounds"], button.get("color", "2962ff"))
        draw_text(button.get("text", ""), button["bounds"], "ffffff")
    return rows


def load_visible_screen(display_id: str) -> JsonObject:
    """Returns the screen that a capture of the physical display `display_id` shows."""
    if has_state("secure") or display_id != get_active_display_id():
        return {"name": "", "color": "000000", "buttons": []}
    return load_screen()


def scroll_rows(rows: list[T]) -> list[T]:
    """Applies the `animated` switch, which scrolls the screen as time passes."""
    if not has_state("animated"):
        return rows
    offset = int(time.time() * SCROLL_SCREENS_PER_SECOND % 1 * len(rows))
    return rows[offset:] + rows[:offset]


def encode_raw(screen: JsonObject) -> bytes:
    pixel_format = int(read_state("pixel_format") or PIXEL_FORMAT_RGBA_8888)
    if has_state(f"{screen['name']}.png"):
        # This module cannot decode the file, so it makes the client fall back to PNG.
        pixel_format = PIXEL_FORMAT_RGBA_1010102
    color_space = [] if has_state("short_header") else [1]
    fields = [*get_logical_size(), pixel_format, *color_space]
    return struct.pack(f"<{len(fields)}I", *fields) + b"".join(scroll_rows(render_screen(screen)))


def encode_png(rows: list[bytearray]) -> bytes:
    def encode_chunk(chunk_type: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(chunk_type + data)
        return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", len(rows[0]) // 4, len(rows), 8, 6, 0, 0, 0)
    pixels = zlib.compress(b"\0" + b"\0".join(rows), 1)
    chunks = encode_chunk(b"IHDR", header) + encode_chunk(b"IDAT", pixels)
    return b"\x89PNG\r\n\x1a\n" + chunks + encode_chunk(b"IEND", b"")


def run_screencap(arguments: list[str]) -> None:
    import getopt  # Slow to import, and unused by the other commands.

    try:
        option_pairs, paths = getopt.gnu_getopt(arguments, "pd:")
    except getopt.GetoptError:
        exit_with(1, "usage: screencap [-hp] [-d display-id] [FILENAME]")
    options = dict(option_pairs)
    display_ids = list_physical_display_ids()
    display_id = options.get("-d", display_ids[0])
    if "-d" not in options and len(display_ids) > 1:
        print(MULTI_DISPLAY_WARNING, file=sys.stderr, flush=True)
    if display_id not in display_ids:
        exit_with(1, "Failed to take screenshot. Status: -2\nCapturing failed.")
    if read_state("secure") == "fail":
        exit_with(1)
    screen = load_visible_screen(display_id)
    is_png = "-p" in options or bool(paths and paths[0].endswith(".png"))
    if not is_png:
        data = encode_raw(screen)
    elif has_state(f"{screen['name']}.png"):
        data = read_state_bytes(f"{screen['name']}.png")
    else:
        data = encode_png(scroll_rows(render_screen(screen)))
    print(read_state("banner"), end="", flush=True)
    try:
        with open(paths[0], "wb") if paths else sys.stdout.buffer as file:
            file.write(data)
    except OSError as error:
        exit_with(1, f"Error opening file: {error.filename} ({error.strerror})")


def list_displays() -> list[Display]:
    """Lists the inactive display first, to catch a parser that takes the first match."""
    active_id = get_active_display_id()
    cover_size = Size(720, 748)
    displays = [
        Display(1, physical_id, 0, cover_size, cover_size)
        for physical_id in list_physical_display_ids()
        if physical_id != active_id
    ]
    natural_size = parse_size(read_state("physical_size"))
    return [*displays, Display(0, active_id, get_rotation(), get_logical_size(), natural_size)]


def format_display_info(display: Display, rotation: int, size: Size) -> str:
    sdk = get_sdk()
    density = read_state("override_density") or read_state("density")
    size_text = f"{size.width} x {size.height}"
    unique_id = f'uniqueId "local:{display.physical_id}"'
    suffix = f"density {density} ({density}.0 x {density}.0) dpi, layerStack {display.logical_id}"
    state = "state ON" if display.logical_id == 0 else "state OFF"
    if sdk <= 29:
        name = "Built-in Screen" + (f", displayId {display.logical_id}" if sdk == 29 else "")
        return (
            f'DisplayInfo{{"{name}", {unique_id}, app {size_text}, real {size_text}, '
            f"rotation {rotation}, {suffix}, {state}}}"
        )
    stray_quote = '"' if sdk in (31, 32) else ""
    return (
        f'DisplayInfo{{"Built-in Screen", displayId {display.logical_id}{stray_quote}, '
        f"FLAG_SECURE, FLAG_TRUSTED, real {size_text}, largest app 2400 x 2337, "
        f"smallest app 1080 x 954, rotation {rotation}, {state}, type INTERNAL, {unique_id}, "
        f"app {size_text}, {suffix}}}"
    )


def format_viewport(display: Display) -> str:
    logical = display.logical_size
    physical = display.natural_size.rotate(display.rotation)
    is_active = f"isActive={json.dumps(display.logical_id == 0)}, " if get_sdk() >= 31 else ""
    return (
        f"DisplayViewport{{type=INTERNAL, valid=true, {is_active}displayId={display.logical_id}, "
        f"uniqueId='local:{display.physical_id}', "
        f"physicalPort={PHYSICAL_DISPLAY_IDS.index(display.physical_id)}, "
        f"orientation={display.rotation}, "
        f"logicalFrame=Rect(0, 0 - {logical.width}, {logical.height}), "
        f"physicalFrame=Rect(0, 0 - {physical.width}, {physical.height}), "
        f"deviceWidth={physical.width}, deviceHeight={physical.height}}}"
    )


def dump_display_service() -> None:
    displays = list_displays()
    print("DISPLAY MANAGER (dumpsys display)")
    if get_sdk() >= 29:
        print(f"  mViewports=[{', '.join(map(format_viewport, displays))}]")
    print(f"\nDisplay Devices: size={len(displays)}")
    for display in displays:
        width, height = display.natural_size
        print(
            f'  DisplayDeviceInfo{{"Built-in Screen": uniqueId="local:{display.physical_id}", '
            f"{width} x {height}, rotation 0}}\n    mCurrentOrientation={display.rotation}"
        )
    print(f"\nLogical Displays: size={len(displays)}")
    for display in sorted(displays):
        base_info = format_display_info(display, 0, display.natural_size)
        override_info = format_display_info(display, display.rotation, display.logical_size)
        print(f"  Display {display.logical_id}:\n    mDisplayId={display.logical_id}")
        print(f"    mBaseDisplayInfo={base_info}\n    mOverrideDisplayInfo={override_info}")


def dump_input_service() -> None:
    sdk = get_sdk()
    print("INPUT MANAGER (dumpsys input)\n\nInput Reader State:")
    print("  Device 2: touchscreen\n    Touch Input Mapper:")
    if sdk < 33:
        print(f"      SurfaceOrientation: {get_rotation()}")
    else:
        print(f"      InputDeviceOrientation: {'0' if sdk < 35 else 'Rotation0'}")
    if sdk < 29:
        return
    for display in list_displays():
        logical = display.logical_size
        physical = display.natural_size.rotate(display.rotation)
        is_active = f", isActive=[{int(display.logical_id == 0)}]" if sdk >= 30 else ""
        print(
            f"      Viewport INTERNAL: displayId={display.logical_id}, "
            f"uniqueId=local:{display.physical_id}, "
            f"port={PHYSICAL_DISPLAY_IDS.index(display.physical_id)}, "
            f"orientation={display.rotation}, "
            f"logicalFrame=[0, 0, {logical.width}, {logical.height}], "
            f"physicalFrame=[0, 0, {physical.width}, {physical.height}], "
            f"deviceSize=[{physical.width}, {physical.height}]{is_active}"
        )


def dump_window_service() -> None:
    width, height = get_logical_size()
    rotation = get_rotation()
    density = read_state("override_density") or read_state("density")
    override_size = read_state("override_size")
    base = f" base={override_size} {density}dpi" if override_size else ""
    activity = f"org.example.rig.{load_screen()['name'].title()}Activity"
    print(
        "WINDOW MANAGER DISPLAY CONTENTS (dumpsys window displays)\n  Display: mDisplayId=0\n"
        f"    init={read_state('physical_size')} {read_state('density')}dpi{base} "
        f"cur={width}x{height} app={width}x{height}\n"
        f"    mRotation={rotation}\n    mCurrentRotation=ROTATION_{rotation * 90}\n"
        f"  mCurrentFocus=Window{{1a2b3c u0 org.example.rig/{activity}}}"
    )


def run_dumpsys(arguments: list[str]) -> None:
    match arguments or [""]:
        case ["display", *_]:
            dump_display_service()
        case ["input", *_]:
            dump_input_service()
        case ["window", *_]:
            dump_window_service()
        case ["SurfaceFlinger", "--display-id"]:
            for index, display_id in enumerate(list_physical_display_ids()):
                print(
                    f"Display {display_id} (HWC display {index}): port={index} pnpId=GGL "
                    f'displayName="EMU_display_{index}"'
                )
        case [service, *_]:
            exit_with(0, f"Can't find service: {service}")


def quote_attribute(text: str) -> str:
    escaped = text.translate(XML_ESCAPES)
    if '"' in escaped and "'" not in escaped:
        return f"'{escaped}'"
    return '"' + escaped.replace('"', "&quot;") + '"'


def format_node(index: int, widget_class: str, bounds: Sequence[int], button: JsonObject) -> str:
    """Returns an unclosed start tag. `button` is empty for the root node."""
    text = button.get("text", "")
    description = button.get("content_desc", "")
    resource_id = f"org.example.rig:id/{button['id']}" if button else ""
    is_interactive = json.dumps(bool(button))
    not_accessibility_friendly = 'NAF="true" ' if button and not text and not description else ""
    edges = zip(bounds, get_logical_size() * 2, strict=True)
    left, top, right, bottom = (min(max(edge, 0), limit) for edge, limit in edges)
    return (
        f'<node {not_accessibility_friendly}index="{index}" text={quote_attribute(text)} '
        f'resource-id={quote_attribute(resource_id)} class="android.widget.{widget_class}" '
        f'package="org.example.rig" content-desc={quote_attribute(description)} '
        f'checkable="false" checked="false" clickable="{is_interactive}" enabled="true" '
        f'focusable="{is_interactive}" focused="false" scrollable="false" long-clickable="false" '
        f'password="false" selected="false" bounds="[{left},{top}][{right},{bottom}]"'
    )


def create_hierarchy_dump() -> bytes:
    screen = load_screen()
    if has_state(f"{screen['name']}.xml"):
        return read_state_bytes(f"{screen['name']}.xml")
    root = format_node(0, "FrameLayout", (0, 0, *get_logical_size()), {})
    children = "".join(
        format_node(index, "Button", button["bounds"], button) + " />"
        for index, button in enumerate(screen["buttons"])
    )
    return (
        "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>"
        f'<hierarchy rotation="{get_rotation()}">{root}>{children}</node></hierarchy>'
    ).encode()


def run_uiautomator(arguments: list[str]) -> None:
    if arguments[:1] != ["dump"]:
        exit_with(0, "Usage: uiautomator <subcommand> [options]")
    if read_state("dump_error") == "killed":
        os.kill(os.getpid(), SIGKILL)
    if read_state("dump_error") == "null":
        exit_with(0, "ERROR: null root node returned by UiTestAutomationBridge.")
    if has_state("dump_error"):
        exit_with(0, "ERROR: could not get idle state.")
    dump = create_hierarchy_dump()
    paths = [argument for argument in arguments[1:] if not argument.startswith("-")]
    path = os.path.abspath(paths[-1] if paths else "/sdcard/window_dump.xml")
    try:
        with open(path, "wb") as file:
            file.write(dump)
    except OSError:
        pass  # Android also reports success when the write fails.
    print(f"UI hierchary dumped to: {path}")  # The misspelling is Android's.


def run_getprop(arguments: list[str]) -> None:
    properties = {
        "ro.build.version.sdk": str(get_sdk()),
        "ro.build.version.release": RELEASES.get(get_sdk(), ""),
        "ro.product.manufacturer": "Example",
        "ro.product.model": read_state("model", "Rig Phone"),
        "ro.sf.lcd_density": read_state("density"),
        "sys.boot_completed": "1",
    }
    if arguments:
        default = arguments[1] if len(arguments) > 1 else ""
        print(properties.get(arguments[0], default))
    else:
        for name, value in sorted(properties.items()):
            print(f"[{name}]: [{value}]")


def should_hang(command_name: str) -> bool:
    command_names = read_state("hang").split()
    return command_name in command_names if command_names else has_state("hang")


def hold_running_lock(command_name: str) -> None:
    """Holds a shared lock until the process ends, so that a test can tell whether it runs."""
    import fcntl  # Unused by the short-lived commands.

    fcntl.flock(os.open(f"/state/{command_name}.lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_SH)


def run_mock(command_name: str, run_command: Callable[[list[str]], None]) -> None:
    append_log("commands.log", [command_name, *sys.argv[1:]])
    while should_hang(command_name):
        time.sleep(0.02)
    run_command(sys.argv[1:])
