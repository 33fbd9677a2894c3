#!/usr/bin/env python3
"""Writes a synthetic run in the native trace format. Needs Pillow.

    make_run.py DIRECTORY STEP_COUNT WIDTHxHEIGHT [EPISODE_LENGTH]

Each screenshot has text, a photo-like strip and one large panel. The panel's color cycles through
PANEL_COLORS, which tells time_to_pixels.py which step is on screen. Twelve images are drawn, and
hard-linked under one name per step. Predictions are on a 0-1000 grid. With
EPISODE_LENGTH, the steps form episodes.
"""

import json
import os
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

Color = tuple[int, int, int]

PANEL_COLORS: list[Color] = [
    (255, 0, 255),
    (0, 255, 255),
    (255, 255, 0),
    (0, 255, 0),
    (255, 0, 0),
    (0, 0, 255),
]
DISTINCT_IMAGE_COUNT = 2 * len(PANEL_COLORS)
GRID_SIZE = 1000
PREDICTION_NOISE_PIXELS = 18
SUCCESS_PERIOD = 4
VOCABULARY = "open settings account network display battery storage privacy update search"
WORDS = VOCABULARY.split()


def format_image_name(index: int) -> str:
    return f"{index:06}.png"


def draw_screenshot(width: int, height: int, color: Color, rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (width, height), (246, 246, 248))
    noise_size = (width // 3, height // 18)
    noise = Image.frombytes("RGB", noise_size, rng.randbytes(noise_size[0] * noise_size[1] * 3))
    image.paste(noise.filter(ImageFilter.GaussianBlur(1)).resize((width, height // 6)))
    draw = ImageDraw.Draw(image)
    for y in range(height * 3 // 4, height, 18):
        draw.text((12, y), " ".join(rng.choices(WORDS, k=width // 45)), fill=(30, 30, 30))
    draw.rectangle((0, height // 6, width, height * 3 // 4 - 8), fill=color)
    return image


def create_step(image_name: str, width: int, height: int, rng: random.Random) -> dict[str, object]:
    x = rng.uniform(60, width - 60)
    y = rng.uniform(40, height - 40)
    predicted_x = round((x + rng.gauss(0, PREDICTION_NOISE_PIXELS)) / width * GRID_SIZE)
    predicted_y = round((y + rng.gauss(0, PREDICTION_NOISE_PIXELS)) / height * GRID_SIZE)
    action = f"mouse_click(x={predicted_x}, y={predicted_y})"
    return {
        "image": image_name,
        "instruction": f"Tap {rng.choice(WORDS)}",
        "reply": f"Thought: it is in the list.\nAction: {action}",
        "box": [round(x - 50), round(y - 25), round(x + 50), round(y + 25)],
        "coord_scale": GRID_SIZE,
    }


def describe_episode(episode_index: int) -> dict[str, object]:
    return {
        "episode": f"task-{episode_index}",
        "goal": f"Change {WORDS[episode_index % len(WORDS)]} setting {episode_index}",
        "success": episode_index % SUCCESS_PERIOD == 0,
    }


def write_run(
    directory: Path, step_count: int, size: str, episode_length: int | None = None
) -> None:
    width, height = map(int, size.split("x"))
    rng = random.Random(1)
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "trace.jsonl").open("x") as trace:
        for index in range(step_count):
            image_path = directory / format_image_name(index)
            if index < DISTINCT_IMAGE_COUNT:
                color = PANEL_COLORS[index % len(PANEL_COLORS)]
                draw_screenshot(width, height, color, rng).save(image_path)
            else:
                os.link(directory / format_image_name(index % DISTINCT_IMAGE_COUNT), image_path)
            step = create_step(image_path.name, width, height, rng)
            if episode_length:
                step |= describe_episode(index // episode_length)
            print(json.dumps(step), file=trace)


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    write_run(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], *map(int, sys.argv[4:]))
