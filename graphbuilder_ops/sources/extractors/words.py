"""wiki-words and doc-words: a vertex for each document, and a row for each of its words."""

import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.sources.documents.base import DocumentInput
from graphbuilder_ops.sources.extractors.base import (
    COUNTS,
    EDGES,
    KEYS,
    VERTICES,
    Extractor,
    Records,
    Yielded,
    encoded,
    listed,
)
from graphbuilder_ops.sources.extractors.tokens import Tokens, count_words, tokenize
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.tables.arrays import holds, values, whole
from graphbuilder_ops.tables.blocks import PLACE_BITS

MOST_WORD_LENGTH = 100


class Words(Extractor):
    batch_bytes = 16 << 20  # the fewer the batches, the less often a word is normalised and hashed

    def __init__(self, records: OpenSource, folder: str) -> None:
        source, columns = records.settings, records.columns
        skips_redirects = "redirect" in columns and all(
            isinstance(getattr(input, "input", input), DocumentInput) for input in records.inputs
        )
        self._text, self._id = source.text, source.id or ("id" if "id" in columns else None)
        self._names_by_place = not source.id
        self._least, self._numbers, self._skips_redirects = source.min_length, source.numbers, skips_redirects
        self._stop_words = _single_words(_stop_words(source, folder))
        wanted = [*self._text, *filter(None, [self._id]), *["redirect"] * skips_redirects]
        self.reads, self.schemas = dict.fromkeys(wanted, pa.string()), {VERTICES: KEYS, EDGES: COUNTS}

    def __call__(self, records: Records) -> Iterator[Yielded]:
        names = whole(records.table[self._id]) if self._id else pa.nulls(len(records.table), pa.string())
        if names.null_count and self._names_by_place:
            names = pc.coalesce(names, _places(records))
        documents = np.arange(len(names))
        if self._skips_redirects:
            is_page = values(records.table["redirect"].is_null())
            documents = documents[is_page]
            records.tally.drop("redirect", records.places[~is_page])
        yield Yielded(VERTICES, pa.table({"key": names.take(documents)}), documents)
        tokens = tokenize(records.text(self._text))
        spellings = _normalized(tokens.distinct)
        words = pc.if_else(self._wanted(spellings, tokens, records), spellings, None).dictionary_encode()
        owners, found, counts = count_words(tokens, values(words.indices.fill_null(-1)))
        pairs = {"source": encoded(owners, names), "target": encoded(found, words.dictionary), "count": counts}
        yield Yielded(EDGES, pa.table(pairs), owners)

    def _wanted(self, words: pa.Array, tokens: Tokens, records: Records) -> np.ndarray:
        lengths = values(pc.utf8_length(words))
        faults = {"token too short or too long": (lengths < self._least) | (lengths > MOST_WORD_LENGTH)}
        if not self._numbers:
            faults["token without a letter"] = ~_has_letter(words)
        if len(self._stop_words):
            faults["stop word"] = holds(pc.is_in(words, self._stop_words))
        wanted, first_faults = np.ones(len(words), bool), np.zeros(len(words), np.uint8)
        for code, unwanted in enumerate(faults.values(), 1):
            first_faults[wanted & unwanted] = code
            wanted &= ~unwanted
        codes, starts = first_faults[tokens.numbers], np.append(0, tokens.ends)
        for account, rows in records.tally.splits(records.places):
            own = codes[starts[rows.start] : starts[rows.stop]]
            account.dropped.update(
                {reason: int(np.count_nonzero(own == code)) for code, reason in enumerate(faults, 1)}
            )
        return wanted


def _has_letter(words: pa.Array) -> np.ndarray:
    found = values(pc.utf8_is_alpha(words)).copy()
    found[~found] = values(pc.match_substring_regex(words.filter(~found), r"\pL"))
    return found


def _normalized(tokens: pa.Array) -> pa.Array:
    """In Unicode's form NFKC, and in lower case."""
    foreign = pc.invert(pc.string_is_ascii(tokens))
    folded = [
        unicodedata.normalize("NFKC", token).replace("İ", "i").lower() for token in tokens.filter(foreign).to_pylist()
    ]
    return pc.replace_with_mask(tokens, foreign, pa.array(folded, pa.string()))


def _single_words(entries: list[str]) -> pa.Array:
    """An entry of several tokens matches no word, and must not remove its parts."""
    tokens = tokenize(pa.array(entries, pa.string()))
    singles = tokens.ends[np.diff(tokens.ends, prepend=0) == 1] - 1
    return _normalized(tokens.distinct.take(tokens.numbers[singles]))


def _stop_words(source: Source, folder: str) -> list[str]:
    if isinstance(source.stop_words, list) or not source.stop_words.isalpha():
        return listed(source.stop_words, folder)
    import stopwordsiso

    if not stopwordsiso.has_lang(source.stop_words):
        remedy = suggest(source.stop_words[:2], sorted(stopwordsiso.langs()))
        raise GraphBuilderError(
            f"there are no stop words for the language code {source.stop_words!r}. {remedy} Write a file as ./NAME."
        )
    return sorted(stopwordsiso.stopwords(source.stop_words))


def _places(records: Records) -> pa.Array:
    """Like "part-1.csv:7", with as much of the path as tells the files apart."""
    numbers, rows = np.unique(records.places >> PLACE_BITS, return_inverse=True)
    files = pa.array([records.tally.inputs[number].removeprefix(f"{records.folder}/") for number in numbers.tolist()])
    lines = pa.array(records.places & ((1 << PLACE_BITS) - 1)).cast(pa.string())
    return pc.binary_join_element_wise(files.take(rows), lines, ":")
