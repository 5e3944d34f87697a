"""Building a ready spec."""

from tests.support import build


def build_as(folder, kind, files, overrides=(), path=None, engine="embedded", **settings):
    """`settings` are the source's. Its path is that of all the files, unless one is given."""
    source = {"path": str(path) if path else list(files), **settings}
    return build(folder, {"as": kind, "sources": {"input": source}}, files, engine, overrides)


def dropped(graph):
    stages = graph.manifest.stages.values()
    return {reason: count for stage in stages for reason, count in (stage.dropped + stage.rejected).items()}
