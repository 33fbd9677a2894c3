"""Holds the conversations of a script through an official SDK: converse.py API SCRIPT.

Prints a JSON object that maps each conversation's name to the copies of each reply.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from sessions import SESSION_CLASSES, Options
from wire_formats import Json


def run_conversation(api: str, conversation: Json) -> tuple[str, list[Json]]:
    options = Options(**{name: conversation[name] for name in Options.__dataclass_fields__})
    with closing(SESSION_CLASSES[api](options)) as session:
        paths = [Path(turn["screenshot"]) for turn in conversation["turns"]]
        return conversation["name"], [session.send_screenshot(path.read_bytes()) for path in paths]


def main() -> None:
    api, script_path = sys.argv[1:]
    conversations = json.loads(Path(script_path).read_text())
    run = partial(run_conversation, api)
    replies = dict(map(run, (item for item in conversations if not item["is_parallel"])))
    with ThreadPoolExecutor() as executor:
        replies.update(executor.map(run, (item for item in conversations if item["is_parallel"])))
    print(json.dumps(replies))


if __name__ == "__main__":
    main()
