"""The ready specs of `--as KIND` and `as: KIND`. Their one source is called `input`."""

from typing import Any

from graphbuilder_ops.registry import EXTRACTORS
from graphbuilder_ops.spec.documents import default_mappings, default_policies, is_users

INPUT, VERTEX, EDGE = "input", "Vertex", "EDGE"
OPEN_ENDS = {"source": "$source", "target": "$target"}
"""In place of the key columns, until a build has seen the input."""
PRESETS: dict[str, dict[str, Any]] = {
    "edges": {
        "edges": {
            EDGE: {
                "from": INPUT,
                "source": {"type": VERTEX, "key": OPEN_ENDS["source"]},
                "target": {"type": VERTEX, "key": OPEN_ENDS["target"]},
                "properties": "all",
            }
        }
    },
}
KINDS = [*PRESETS, *EXTRACTORS.own]


def preset(kind: str) -> dict[str, Any]:
    return PRESETS.get(kind) or {"sources": {"input": {"extract": kind}}, "transform": default_policies(kind)}


def extractors_mappings(data: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """(section, entry, mapping) for each source that has an extractor and that no mapping reads."""
    entries = [*_section(data, "vertices").values(), *_section(data, "edges").values()]
    named = [mapping.get("from") for entry in entries for mapping in _listed(entry) if isinstance(mapping, dict)]
    read = [name for names in named for name in _listed(names)]
    transform, sources = _section(data, "transform"), _section(data, "sources")
    found = []
    for name, source in sources.items():
        extractor = str(source.get("extract") or "") if isinstance(source, dict) and name not in read else ""
        if extractor in EXTRACTORS.own or is_users(extractor):
            policies = {key: value for key, value in default_policies(extractor).items() if key not in transform}
            for section, (entry, mapping) in default_mappings(source).items():
                found.append((section, entry, {"from": name} | mapping | (policies if section == "edges" else {})))
    return found


def _section(data: dict[str, Any], name: str) -> dict[str, Any]:
    """The spec is not checked yet."""
    return data[name] if isinstance(data.get(name), dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
