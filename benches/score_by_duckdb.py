#!/usr/bin/env python3
"""A baseline for `tapscope score`: one DuckDB query. Needs the duckdb package.

    score_by_duckdb.py TRACE     prints the hit count of a make_run.py trace with `size` added

It assumes one response syntax and opens no image, so it does less work than tapscope.
"""

import sys

import duckdb

QUERY = r"""
SELECT count(*) FROM (
    SELECT box, size, coord_scale,
           regexp_extract(reply, 'mouse_click\(x=(-?[\d.]+), y=(-?[\d.]+)', ['x', 'y']) AS point
    FROM read_json(?, format = 'newline_delimited'))
WHERE point.x::DOUBLE * size[1] / coord_scale BETWEEN box[1] AND box[3]
  AND point.y::DOUBLE * size[2] / coord_scale BETWEEN box[2] AND box[4]
"""

if __name__ == "__main__":
    print(duckdb.execute(QUERY, [sys.argv[1]]).fetchall()[0][0])
