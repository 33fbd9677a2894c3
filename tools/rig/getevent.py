"""A mock of Android's getevent, with keys, a touchpad and a touchscreen."""

import time

import android

TOUCHPAD_PATH = "/dev/input/event1"
TOUCHSCREEN_PATH = "/dev/input/event2"
MAX_AXIS_VALUE = 4095
POLL_INTERVAL_SECONDS = 0.02


def print_touch_device(index: int, path: str, name: str, input_property: str) -> None:
    print(f'add device {index}: {path}\n  name:     "{name}"\n  events:')
    print("    KEY (0001): BTN_TOUCH")
    axes = {
        "ABS_MT_SLOT": 9,
        "ABS_MT_POSITION_X": MAX_AXIS_VALUE,
        "ABS_MT_POSITION_Y": MAX_AXIS_VALUE,
        "ABS_MT_TRACKING_ID": 65535,
    }
    prefix = "ABS (0003):"
    for axis, maximum in axes.items():
        limits = f"value 0, min 0, max {maximum}, fuzz 0, flat 0, resolution 0"
        print(f"    {prefix:11} {axis:21} : {limits}")
        prefix = ""
    print(f"  input props:\n    {input_property}")


def print_devices() -> None:
    print('add device 1: /dev/input/event0\n  name:     "gpio-keys"\n  events:')
    print("    KEY (0001): KEY_VOLUMEDOWN        KEY_VOLUMEUP\n  input props:\n    <none>")
    print_touch_device(2, TOUCHPAD_PATH, "touchpad", "INPUT_PROP_POINTER")
    if not android.has_state("no_touchscreen"):
        print_touch_device(3, TOUCHSCREEN_PATH, "touchscreen", "INPUT_PROP_DIRECT")


def print_touch(path: str, x: int, y: int) -> None:
    """Does not flush: as on Android, the output is buffered unless it goes to a terminal."""
    for event_type, code, value in [
        ("EV_ABS", "ABS_MT_TRACKING_ID", "0000002a"),
        ("EV_KEY", "BTN_TOUCH", "DOWN"),
        ("EV_ABS", "ABS_MT_POSITION_X", f"{x:08x}"),
        ("EV_ABS", "ABS_MT_POSITION_Y", f"{y:08x}"),
        ("EV_SYN", "SYN_REPORT", "00000000"),
        ("EV_ABS", "ABS_MT_TRACKING_ID", "ffffffff"),
        ("EV_KEY", "BTN_TOUCH", "UP"),
        ("EV_SYN", "SYN_REPORT", "00000000"),
    ]:
        print(f"[{time.monotonic():15.6f}] {path}: {event_type:12} {code:20} {value:20}")


def stream_events() -> None:
    android.hold_running_lock("getevent")
    print(f'add device 3: {TOUCHSCREEN_PATH}\n  name:     "touchscreen"')
    while True:
        if touch := android.read_state("touch"):
            android.remove_state("touch")
            # The touchpad comes first, to catch a parser that ignores the device path.
            print_touch(TOUCHPAD_PATH, 1, 1)
            print_touch(TOUCHSCREEN_PATH, *map(int, touch.split()))
        time.sleep(POLL_INTERVAL_SECONDS)


def run_getevent(arguments: list[str]) -> None:
    match arguments:
        case ["-lp"]:
            print_devices()
        case ["-lt"]:
            stream_events()
        case _:
            android.exit_with(1, "this mock supports only -lp and -lt")
