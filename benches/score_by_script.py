#!/usr/bin/env python3
"""A baseline for `tapscope score`: a typical ad hoc script. Needs Pillow.

score_by_script.py DIRECTORY     prints the hit count of a run written by make_run.py
"""

import json
import re
import sys
from pathlib import Path

from PIL import Image

CLICK_PATTERN = re.compile(r"mouse_click\(x=(-?[\d.]+), y=(-?[\d.]+)")


def count_hits(directory: Path) -> int:
    hit_count = 0
    with (directory / "trace.jsonl").open() as trace:
        for step in map(json.loads, trace):
            with Image.open(directory / step["image"]) as image:
                width, height = image.size
            match = CLICK_PATTERN.search(step["reply"])
            if match is None:
                raise ValueError(f"expected mouse_click in `reply`, got {step['reply']!r}")
            x = float(match[1]) / step["coord_scale"] * width
            y = float(match[2]) / step["coord_scale"] * height
            left, top, right, bottom = step["box"]
            if left <= x <= right and top <= y <= bottom:
                hit_count += 1
    return hit_count


if __name__ == "__main__":
    print(count_hits(Path(sys.argv[1])))
