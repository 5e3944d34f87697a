"""Input that arrives on a schedule: dates in paths, and markers that say it is complete."""

import re
from datetime import UTC, datetime, timedelta

from pyarrow import fs

from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.sources.listing import locate, split_at_wildcard
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.sources import Source

_DATE = re.compile(r"\{date(?:(?P<shift>[+-]\d{1,4})(?P<unit>[dh]))?(?::(?P<format>[^{}]+))?\}")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def on_date(spec: Spec, as_of: datetime) -> Spec:
    """The spec with {date}, {date-1d} or {date:%Y/%m} in its sources' paths and in all SQL filled in."""

    def written(placeholder: re.Match[str]) -> str:
        hours = int(placeholder["shift"] or 0) * (24 if placeholder["unit"] == "d" else 1)
        return (as_of + timedelta(hours=hours)).strftime(placeholder["format"] or "%Y-%m-%d")

    def in_sql(text: str) -> str:
        """{date: day} is a struct."""
        return _DATE.sub(lambda found: written(found) if re.match(r"\S*%", found["format"] or "%") else found[0], text)

    def filled(source: Source) -> Source:
        texts = {name: _DATE.sub(written, text) for name in ("folder", "wait_for") if (text := getattr(source, name))}
        texts |= {name: in_sql(text) for name in ("where", "query") if (text := getattr(source, name))}
        select = {name: in_sql(text) for name, text in source.select.items()}
        return source.model_copy(
            update={
                **texts,
                "select": select,
                "path": source.path and [_DATE.sub(written, path) for path in source.path],
            }
        )

    subgraph = spec.transform.subgraph
    conditions = {
        name: {type: in_sql(text) for type, text in own.items()}
        for name in ("vertices", "edges")
        if (own := getattr(subgraph, name))
    }
    transform = spec.transform.model_copy(update={"subgraph": subgraph.model_copy(update=conditions)})
    sources = {name: filled(source) for name, source in spec.sources.items()}
    return spec.model_copy(update={"sources": sources} | ({"transform": transform} if conditions else {}))


def awaited(spec: Spec) -> dict[str, Location]:
    """For each source that waits for a marker and is not complete yet, the first thing that is missing."""
    missing: dict[str, Location] = {}
    for name, source in spec.used_sources().items():
        if not source.wait_for:
            continue
        for path in source.path or ["."]:
            start, _ = split_at_wildcard(locate(spec, source, path))
            found = start.info()
            marker = Location(resolve(source.wait_for, (start.parent if found.is_file else start).uri))
            if found.type == fs.FileType.NotFound:
                missing.setdefault(name, start)
            elif not marker.exists():
                missing.setdefault(name, marker)
    return missing


def require_arrived(spec: Spec) -> None:
    for name, missing in awaited(spec).items():
        raise spec.error(("sources", name, "wait_for"), f"{missing} is not there yet. Build again once it is.")
