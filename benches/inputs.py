"""Writes runs of any size in each format. Every writer takes an empty directory and a count."""
import base64
import io
import json
import os
import random
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import make_run
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
SCREEN = ROOT / "assets/demo/desktop-mail.png"
Writer = Callable[[Path, int], None]


def clicks(count: int) -> Iterator[tuple[int, int, int, list[int]]]:
    """A number, a click on a 0-1000 grid, and a box near it on a 1920x1080 screen."""
    rng = random.Random(7)
    for number in range(count):
        x, y = rng.randrange(50, 950), rng.randrange(50, 950)
        left, top = round(x * 1.92 + rng.gauss(-40, 20)), round(y * 1.08 + rng.gauss(-20, 10))
        yield number, x, y, [left, top, left + 80, top + 40]


def write_lines(path: Path, rows: Iterable[object]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def noise(side: int) -> str:
    """A PNG that does not compress, as base64."""
    png = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(1).randbytes(side * side * 3)).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


def trace(size: str, episode_length: int | None = None) -> Writer:
    def write(directory: Path, count: int) -> None:
        make_run.write_run(directory, count, size, episode_length)

    return write


def screenspot_rows(count: int) -> list[dict[str, object]]:
    return [
        {"img_path": f"{n}.png", "img_size": [1920, 1080], "prompt_to_evaluate": f"Open item {n}", "bbox": box,
         "raw_response": f"<think>It is there.</think>({x},{y})", "pred": [x * 1.92, y * 1.08], "correctness": "correct"}
        for n, x, y, box in clicks(count)
    ]


def screenspot(directory: Path, count: int) -> None:
    (directory / "report.json").write_text(json.dumps({"details": screenspot_rows(count)}, indent=2))


def table(directory: Path, count: int) -> None:
    rows = (f"Item {n},1920,1080,{x},{y},{','.join(map(str, box))},1000\n" for n, x, y, box in clicks(count))
    (directory / "clicks.csv").write_text("prompt,width,height,x,y,x1,y1,x2,y2,coord_scale\n" + "".join(rows))


def archive(directory: Path, count: int) -> None:
    with zipfile.ZipFile(directory / "run.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("rows.jsonl", "".join(json.dumps(row) + "\n" for row in screenspot_rows(count)))


def aiden(directory: Path, count: int) -> None:
    calls = (json.dumps({"type": "tap", "point": {"x": x, "y": y}}) for _, x, y, _ in clicks(count))
    events = (
        {"event_id": "e", "type": kind, "tool_name": "touch_gesture", "tool_input": call, "screenshot_ref": "s.png"}
        for call in calls for kind in ("tool_call", "tool_result")
    )
    shutil.copy(SCREEN, directory / "s.png")
    write_lines(directory / "events.jsonl", events)


def osworld(directory: Path, count: int) -> None:
    shutil.copy(SCREEN, directory / "s.png")
    rows = ({"step_num": n, "action": f"pyautogui.click({x}, {y})", "screenshot_file": "s.png"} for n, x, y, _ in clicks(count))
    write_lines(directory / "traj.jsonl", rows)


def agentnet(directory: Path, count: int) -> None:
    shutil.copy(SCREEN, directory / "s.png")
    steps = [
        {"image": "s.png", "action": f"pyautogui.click(x={x / 1000}, y={y / 1000})", "ground_truth_actions": [
            {"type": "click", "params": {"position": {}}, "metadata": {"bboxes": [{"abs_bbox": [*box[:2], 80, 40]}]}}]}
        for _, x, y, box in clicks(count)
    ]
    (directory / "task.json").write_text(json.dumps({"task_id": "t", "steps": steps}))


def api_log(directory: Path, count: int) -> None:
    """A megabyte for each exchange."""
    image = {"type": "image", "source": {"type": "base64", "data": noise(500)}}
    write_lines(directory / "log.jsonl", (
        {"request": {"messages": [{"role": "user", "content": [image]}]}, "response": {"role": "assistant", "content": [
            {"type": "tool_use", "id": f"t{n}", "name": "computer", "input": {"action": "left_click", "coordinate": [x // 2, y // 2]}}]}}
        for n, x, y, _ in clicks(count)
    ))


def midscene(directory: Path, count: int) -> None:
    url = "data:image/png;base64," + noise(100)
    with (directory / "report.html").open("w") as page:
        for n, x, y, _ in clicks(count):
            task = {"type": "Action Space", "param": {"locate": {"center": [x // 10, y // 10]}}, "uiContext": {"screenshot": {"id": f"i{n}"}}}
            dump = json.dumps({"executions": [{"id": n, "name": "Go", "tasks": [task]}]})
            page.write(f'<script type="midscene_web_dump">{dump}</script><script type="midscene-image" data-id="i{n}">{url}</script>')


def cua(directory: Path, count: int) -> None:
    (directory / "metadata.json").write_text("{}")
    shutil.copy(SCREEN, directory / ".png")
    for n, x, y, _ in clicks(count):
        turn = directory / f"turn_{n:03}"
        turn.mkdir()
        os.link(directory / ".png", turn / "0_screenshot_after.png")
        (turn / "1_computer_call_result.json").write_text(json.dumps({"item": {"type": "computer_call", "action": {"type": "click", "x": x, "y": y}}}))


def openapps(directory: Path, count: int) -> None:
    first = shutil.copytree(next((ROOT / "tests/fixtures/samples/openapps-run").glob("*demo")), directory / "0")
    for number in range(1, count):
        shutil.copytree(first, directory / str(number), copy_function=os.link)


def screenshots(directory: Path, count: int) -> None:
    shutil.copy(SCREEN, directory / "0.png")
    for number in range(1, count):
        os.link(directory / "0.png", directory / f"{number}.png")


def dump(directory: Path, count: int) -> None:
    nodes = "".join(f'<node text="{n}" clickable="true" bounds="[{b[0]},{b[1]}][{b[2]},{b[3]}]"/>' for n, _, _, b in clicks(count))
    (directory / "dump.xml").write_text(f"<hierarchy>{nodes}</hierarchy>")


def before_and_after(directory: Path, count: int) -> None:
    screenshots(directory, count + 1)
    write_lines(directory / "trace.jsonl", (
        {"image": f"{n}.png", "image_after": f"{n + 1}.png", "point": [x, y], "space": "pixels"} for n, x, y, _ in clicks(count)
    ))
