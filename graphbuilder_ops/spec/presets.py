"""The ready specs of `--as KIND` and `as: KIND`. Their one source is called `input`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "edges": {
        "edges": {
            "EDGE": {
                "from": "input",
                "source": {"type": "Vertex", "key": "$1"},
                "target": {"type": "Vertex", "key": "$2"},
                "properties": "all",
            }
        }
    },
}
