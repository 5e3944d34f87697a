"""noun-context: noun phrases, the words on either side of them, and a first guess at each phrase's type."""

import functools
import itertools
import json
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.sources.extractors.base import COUNTS, EDGES, VERTICES, Extractor, Records, Yielded, listed
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.spec.documents import SeedType

TYPES = get_args(SeedType)
_PHRASES = pa.schema({"key": pa.string(), **dict.fromkeys(TYPES, pa.float64()), "seed": pa.bool_()})
_HEAD_SHARE = 0.5  # of the distribution, for the types whose lists have a phrase's last word
_LEADING = ("DET", "PRON", "PUNCT", "SPACE", "CCONJ", "ADP")
_PARAGRAPH_END = re.compile(r"\n\s*\n|\n(?=[ \t])")
_PASSAGE = re.compile(r".{1,5000}$|.{2500,5000}[.!?] |.{1,5000} |.{5000}")  # the parser's memory grows with length
_loading = threading.Lock()


class NounContexts(Extractor):
    holds_gil, least_task_bytes, batch_bytes = True, 128 << 10, 256 << 10

    def __init__(self, records: OpenSource, folder: str) -> None:
        source = records.settings
        self._text, self._window = source.text, source.window
        path = resolve(source.model, folder)
        self._model = path if Path(path).is_dir() else source.model
        built_in = json.loads((resources.files(__package__) / "seeds.json").read_bytes())
        lists = {type: listed(source.seeds.get(type, built_in[type].split(", ")), folder) for type in TYPES}
        self._seeds = {type: {_spelling(phrase).removeprefix("the ") for phrase in own} for type, own in lists.items()}
        self.reads, self.schemas = dict.fromkeys(source.text, pa.string()), {VERTICES: _PHRASES, EDGES: COUNTS}

    def __call__(self, records: Records) -> Iterator[Yielded]:
        texts = records.text(self._text).to_pylist()
        passages = ((passage, row) for row, text in enumerate(texts) for passage in _passages(text))
        phrases: dict[str, int] = {}
        pairs: Counter[tuple[str, str, int]] = Counter()
        with _loading:
            pipeline = _pipeline(self._model)
        for parsed, row in pipeline.pipe(passages, as_tuples=True, batch_size=32):
            stop_if_cancelled()
            for span in _noun_phrases(parsed):
                phrases.setdefault(phrase := _spelling(span.text), row)
                pairs.update((phrase, context, row) for context in self._contexts(span))
        rows = [{"key": phrase} | self._distribution(phrase) for phrase in phrases]
        yield Yielded(VERTICES, pa.Table.from_pylist(rows, _PHRASES), np.array(list(phrases.values()), np.int64))
        edges = [{"source": one, "target": other, "count": count} for (one, other, _), count in pairs.items()]
        yield Yielded(EDGES, pa.Table.from_pylist(edges, COUNTS), np.array([row for *_, row in pairs], np.int64))

    def _contexts(self, phrase: Any) -> Iterator[str]:
        """Like "capital of _" and "_ said": the nearest words, up to a punctuation mark or the sentence's end."""
        parsed, sentence = phrase.doc, phrase.root.sent
        start = phrase.start
        while start > sentence.start and parsed[start - 1].pos_ == "DET":
            start -= 1
        if before := self._words(parsed[index] for index in range(start - 1, sentence.start - 1, -1)):
            yield " ".join([*reversed(before), "_"])
        if after := self._words(parsed[phrase.end : sentence.end]):
            yield " ".join(["_", *after])

    def _words(self, tokens: Iterable[Any]) -> list[str]:
        nearest = itertools.islice(tokens, self._window)
        return [token.lower_ for token in itertools.takewhile(lambda token: not token.is_punct, nearest)]

    def _distribution(self, phrase: str) -> dict[str, Any]:
        """It follows from the phrase alone, so every task gives the same."""
        exact = [type for type in TYPES if phrase in self._seeds[type]]
        matched = exact or [type for type in TYPES if phrase.rpartition(" ")[2] in self._seeds[type]]
        split = 1 if exact else _HEAD_SHARE if matched else 0
        spread = {type: (1 - split) / len(TYPES) + (split / len(matched) if type in matched else 0) for type in TYPES}
        return spread | {"seed": bool(exact)}


def _spelling(phrase: str) -> str:
    return " ".join(phrase.lower().split())


def _passages(text: str) -> Iterator[str]:
    for paragraph in _PARAGRAPH_END.split(text):
        yield from _PASSAGE.findall(" ".join(paragraph.split()))


def _noun_phrases(parsed: Any) -> Iterator[Any]:
    """Noun chunks without their determiners. Pronouns name nothing."""
    for chunk in parsed.noun_chunks:
        if chunk.root.pos_ in ("NOUN", "PROPN") and any(map(str.isalpha, chunk.text)):
            start = next(token.i for token in chunk if token.pos_ not in _LEADING)
            yield parsed[start : chunk.end]


@functools.cache
def _pipeline(model: str) -> Any:
    spacy = import_extra("spacy", "nlp")
    try:
        pipeline = spacy.load(model, exclude=["ner", "lemmatizer"])
        list(pipeline("A test.").noun_chunks)
    except OSError:
        raise GraphBuilderError(
            f"The spaCy model {model} is not installed. Run `python -m spacy download {model}` on each machine, or set "
            "the source's `model` to a folder that holds one."
        ) from None
    except (ValueError, NotImplementedError):
        raise GraphBuilderError(
            f"The spaCy model {model} finds no noun phrases. Set the source's `model` to one with a tagger and a "
            "parser, for a language that has noun chunks."
        ) from None
    return pipeline
