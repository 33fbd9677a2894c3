#!/usr/bin/env python3
"""Converts a run written by make_run.py to a Rerun recording. Needs rerun-sdk.

to_rerun.py DIRECTORY OUTPUT.rrd
"""

import json
import sys
from pathlib import Path

import rerun as rr


def write_recording(directory: Path, output_path: str) -> None:
    rr.init("run")
    rr.save(output_path)
    with (directory / "trace.jsonl").open() as trace:
        for index, step in enumerate(map(json.loads, trace)):
            left, top, right, bottom = step["box"]
            rr.set_time("step", sequence=index)
            rr.log("screen", rr.EncodedImage(path=directory / step["image"]))
            rr.log("screen/box", rr.Boxes2D(array=[step["box"]], array_format=rr.Box2DFormat.XYXY))
            rr.log("screen/click", rr.Points2D([[(left + right) / 2, (top + bottom) / 2]]))


if __name__ == "__main__":
    write_recording(Path(sys.argv[1]), sys.argv[2])
