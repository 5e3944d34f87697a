"""wiki-links and web-links: a vertex for each page, and a row for each link."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.extractors.base import (
    EDGES,
    KEYS,
    PAIRS,
    REDIRECTS,
    VERTICES,
    Extractor,
    Records,
    Yielded,
    encoded,
)
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.tables.arrays import values, whole

_HOST = r"^https?://(?P<host>\[[^\]]*\]|[^/:]*)"


class LinkExtractor(Extractor):
    batch_bytes = 4 << 20

    def __init__(self, records: OpenSource, _folder: str) -> None:
        source = records.settings
        self._is_wiki, self._by_host = source.extract == "wiki-links", source.level == "host"
        self._follows = source.redirects == "follow" and not self._by_host
        self.reads = dict.fromkeys(("id", "redirect", "links"))
        if not self._is_wiki:
            pages = KEYS.append(pa.field("crawled", pa.bool_()))
        else:
            pages = KEYS if self._follows else KEYS.append(pa.field("redirect", pa.string()))
        self.schemas = {VERTICES: pages, EDGES: PAIRS} | ({REDIRECTS: PAIRS} if self._follows else {})

    def __call__(self, records: Records) -> Iterator[Yielded]:
        names, redirects, links = (whole(records.table[name]) for name in self.reads)
        targets, owners = links.flatten(), values(links.value_parent_indices())
        if self._by_host:
            names, targets = _hosts(names), _hosts(targets)
        is_redirect = values(redirects.is_valid())
        pages = np.flatnonzero(~is_redirect) if self._follows else np.arange(len(names))
        columns = {"key": names, "redirect": redirects, "crawled": pa.repeat(True, len(names))}
        yield Yielded(VERTICES, pa.table(columns).select(self.schemas[VERTICES].names).take(pages), pages)
        pairs, redirecting = pa.table({"source": encoded(owners, names), "target": targets}), is_redirect[owners]
        if self._follows:
            leaves = is_redirect & (np.bincount(owners, minlength=len(names)) == 0)
            records.tally.drop("redirect that leaves the articles", records.places[leaves])
            yield Yielded(REDIRECTS, pairs.filter(redirecting), owners[redirecting])
        if (self._follows or self._is_wiki) and redirecting.any():
            pairs, owners = pairs.filter(~redirecting), owners[~redirecting]
        yield Yielded(EDGES, pairs, owners)


def _hosts(addresses: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(addresses, _HOST), "host")
