"""Reading a snapshot's inputs again, for the rows that name some keys and what the extraction made of them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.accounts import Tally
from graphbuilder_ops.sources.headers import Layouts
from graphbuilder_ops.sources.keys import KeyPlan, keys_of, normalised
from graphbuilder_ops.sources.opening import Fields, OpenSource, apply_window
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.splits import Split, divide
from graphbuilder_ops.sources.steps import shape, steps_for
from graphbuilder_ops.sources.tables.base import Malformed
from graphbuilder_ops.stages.draft import PAIRS
from graphbuilder_ops.stages.extract.extracting import run_extractor
from graphbuilder_ops.stages.extract.feed import Feed, last_changes
from graphbuilder_ops.stages.extract.intake import Intake
from graphbuilder_ops.stages.extract.lookups import Opener
from graphbuilder_ops.stages.extract.mapping import Mapped, map_rows
from graphbuilder_ops.stages.extract.pairs import add_pair_mappings
from graphbuilder_ops.stages.extract.plan import EntryPlan, MappingPlan, make_plan
from graphbuilder_ops.stages.extract.redirects import REDIRECT, add_redirect_mappings
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds
from graphbuilder_ops.tables.blocks import PLACE_BITS, describe_row
from graphbuilder_ops.tables.runner import Context, Output

_NO_LIMIT = 0.5  # a share, which no task can tell that it has passed
Kind = Literal["vertex", "edge", "pair", "redirect", "line"]


class Question(NamedTuple):
    """Rows that name one of `keys`; with `others`, only edges between one of each, in either direction."""

    keys: list[str]
    type: str | None = None
    others: list[str] | None = None


@dataclass
class TracedRow:
    file: str
    place: int
    """The line in a text file, and otherwise the row's number."""
    kind: Kind
    """`line` is one that cannot be read, but holds the key."""
    type: str | None = None
    ends: list[tuple[str | None, str]] = field(default_factory=list)
    """The type and key of the vertex, or of the edge's ends. The type is None where it may be one of several."""
    left_out: str | None = None
    """Why the row gave nothing."""


@dataclass
class Traced:
    """The first rows of each sort, so that a hub's edges do not crowd out the rest."""

    limit: int
    rows: list[tuple[int, TracedRow, str | None]] = field(default_factory=list)
    """With each its place as in ROW, and its key in a change feed."""
    counts: Counter[tuple[Kind, bool]] = field(default_factory=Counter)

    def room(self, kind: Kind, is_left_out: bool, found: int) -> int:
        """Count rows, and give how many of them to list."""
        before = self.counts[kind, is_left_out]
        self.counts[kind, is_left_out] += found
        return max(0, min(found, self.limit - before))


def trace(
    context: Context, files: dict[str, list[InputFile]], questions: Sequence[Question], limit: int
) -> tuple[list[TracedRow], int]:
    """The first `limit` rows of each sort in the order of the input, and how many more there are."""
    spec = context.spec
    with ExitStack() as stack:
        opener = Opener(context, files, stack, None)
        opened = {name: opener.open(name, Fields({}, {}, Layouts({}, {}))) for name in spec.mapped_sources()}
        apply_window(context, opened)
        intake = Intake(context, opened, files, None, None)
        ran = {name: run_extractor(context, own, intake) for name, own in opened.items() if own.settings.extract}
        sources = opened | {name: source for own in ran.values() for name, source in own.items()}
        plan = make_plan(spec, sources)
        add_redirect_mappings(plan, list(ran))
        add_pair_mappings(plan, spec, sources)
        feeds = {
            name: Feed.of(context, own, own.settings.changes) for name, own in sources.items() if own.settings.changes
        }
        readings = {name: SourceReading.of(source) for name, source in sources.items()}
        tracer = _Tracer(
            Reader(context.scratch, readings, _NO_LIMIT, intake.names), plan.mappings, feeds, questions, limit
        )
        found = []
        for name, source in sources.items():
            own = context.map(divide(context, [(name, input) for input in source.inputs]), tracer)
            if name in feeds and any(traced.rows for traced in own):
                _note_later_changes(context, source, intake, own)
            found += own
    listed, rows = Traced(limit), []
    for _, row, _ in sorted((row for traced in found for row in traced.rows), key=lambda row: row[0]):
        rows += [row] * listed.room(row.kind, bool(row.left_out), 1)
    return rows, sum(traced.counts.total() for traced in found) - len(rows)


def _note_later_changes(context: Context, source: OpenSource, intake: Intake, found: list[Traced]) -> None:
    rows = [(place, row, key) for traced in found for place, row, key in traced.rows if key is not None]
    intake.inputs(source)
    last = last_changes(context, intake.feeds[source.name], [key for _, _, key in rows])
    for place, row, key in rows:
        at, deletes = last[key]
        if at != place:
            row.left_out = f"{'deleted' if deletes else 'replaced'} by the change at {describe_row(intake.names, at)}"
        elif deletes:
            row.left_out = "it is a deletion"


@dataclass
class _Reasons(Tally):
    """Remembers why rows were left out, instead of counting them."""

    given: list[tuple[str, np.ndarray, pa.Array | None]] = field(default_factory=list)

    def drop(self, reason: str, places: np.ndarray) -> None:
        self.given.append((reason, places, None))

    def empty(self, reason: str, places: np.ndarray, detail: str) -> None:
        self.given.append((f"{reason}: {detail}", places, None))

    def malformed(self, rows: Malformed) -> None:
        self.given.append((rows.reason, rows.places, rows.details))

    def of(self, place: int) -> str | None:
        """The last, since an exploded row may lose its items one step after another."""
        for reason, places, details in reversed(self.given):
            if len(at := np.flatnonzero(places == place)):
                return reason if details is None else f"{reason}: {details[int(at[0])]}"
        return None


@dataclass(frozen=True)
class _Tracer:
    reader: Reader
    mappings: dict[str, list[MappingPlan]]
    feeds: dict[str, Feed]
    questions: Sequence[Question]
    limit: int

    def __call__(self, splits: list[Split]) -> Traced:
        traced = Traced(self.limit)
        for split in splits:
            unread = self._reasons()
            for rows in self.reader.rows(split, unread):
                if len(naming := self._naming(split.source, rows)):
                    for mapping in self.mappings[split.source]:
                        self._follow(split.source, mapping, naming, traced)
                self._note_unreadable(unread, traced)
            self._note_unreadable(unread, traced)
        return traced

    def _reasons(self) -> _Reasons:
        return _Reasons(Output(self.reader.scratch), _NO_LIMIT, self.reader.inputs)

    def _unfiltered(self, source: str, rows: Rows, columns: list[str]) -> Rows:
        """The rows with just the steps that give these columns."""
        steps = steps_for(self.reader.sources[source].steps, columns)
        return shape(replace(rows, tally=self._reasons(), _typed={}), steps, columns)

    def _naming(self, source: str, rows: Rows) -> Rows:
        """Those in which any mapping finds one of the keys."""
        wanted, places = [key for question in self.questions for key in question.keys], [rows.places[:0]]
        for key in {repr(key): key for mapping in self.mappings[source] for key, _ in mapping.holders}.values():
            own = self._unfiltered(source, rows, key.columns)
            keys = keys_of(key, own, np.ones(len(own), bool), None)
            owners = own.places if keys.counts is None else own.places.repeat(keys.counts)
            places.append(owners[_among(keys.text, key, wanted)])
        return rows.kept(np.isin(rows.places, np.concatenate(places)), rows.table.column_names)

    def _follow(self, source: str, mapping: MappingPlan, rows: Rows, traced: Traced) -> None:
        """What the mapping gives for the rows, and what it would give if nothing stood in the way."""
        reading, reasons, kind = self.reader.sources[source], self._reasons(), _kind_of(mapping)
        shaped = reading.shaped(replace(rows, tally=reasons, _typed={}))
        given = map_rows(mapping, shaped)
        taken = self._answers(mapping, given)
        found = [(given, row, False) for row in taken[: traced.room(kind, False, len(taken))]]
        whole_places = given.places[:0]
        for bare in _bare_forms(mapping, all(question.others is None for question in self.questions)):
            columns = [column for key, type in bare.holders for column in filter(None, [*key.columns, type.column])]
            meant = map_rows(bare, self._unfiltered(source, rows, [*columns, *filter(None, [bare.type.column])]))
            lost = self._answers(bare, meant)
            if len(bare.ends) == 1:  # the other end is missing
                lost = lost[~np.isin(meant.places[lost], whole_places)]
            else:
                whole_places = meant.places[lost]
                lost = lost[~holds(pc.is_in(_identities(meant, lost), _identities(given, taken)))]
            found += [(meant, row, True) for row in lost[: traced.room(kind, True, len(lost))]]
        feed_keys = self._feed_keys(source, rows, reasons) if found else {}
        for mapped, row, is_lost in found:
            place = int(mapped.places[row])
            is_lost |= source in self.feeds and place not in feed_keys
            type, ends = _described(mapped, row)
            own = self._row(place, kind, type, ends, (reasons.of(place) or "not mapped") if is_lost else None)
            traced.rows.append((place, own, feed_keys.get(place)))

    def _feed_keys(self, source: str, rows: Rows, reasons: _Reasons) -> dict[int, str]:
        feed = self.feeds.get(source)
        return feed.keys_by_place(replace(rows, tally=reasons, _typed={})) if feed else {}

    def _answers(self, mapping: MappingPlan, mapped: Mapped) -> np.ndarray:
        """The mapped rows that a question is about."""
        ends = list(zip((key for key, _ in mapping.holders), mapped.keys, mapped.types, strict=True))
        chosen = np.zeros(len(mapped.places), bool)
        for question in self.questions:
            for index, (key, text, types) in enumerate(ends):
                match = _among(text, key, question.keys) & _may_be(types, question.type)
                if question.others is not None:
                    other_key, other_text, _ = ends[index - 1]
                    match &= _among(other_text, other_key, question.others) & (len(ends) > 1)
                chosen |= match
        return np.flatnonzero(chosen)

    def _note_unreadable(self, unread: _Reasons, traced: Traced) -> None:
        question = self.questions[0]
        for reason, places, details in unread.given:
            assert details is not None
            texts = pc.replace_substring_regex(details, r"^\d+ fields, not \d+: ", "")
            match = np.ones(len(places), bool)
            for keys in filter(None, [question.keys, question.others]):
                match &= holds(pc.match_substring_regex(texts, rf"(^|\W|\\t)({'|'.join(map(re.escape, keys))})(\W|$)"))
            for row in np.flatnonzero(match)[: traced.room("line", True, int(match.sum()))].tolist():
                place = int(places[row])
                traced.rows.append((place, self._row(place, "line", None, [], f"{reason}: {details[row]}"), None))
        unread.given.clear()

    def _row(self, place: int, kind: Kind, type: str | None, ends: list, left_out: str | None) -> TracedRow:
        file = self.reader.inputs[place >> PLACE_BITS]
        return TracedRow(file, place & ((1 << PLACE_BITS) - 1), kind, type, ends, left_out)


def _kind_of(mapping: MappingPlan) -> Kind:
    if mapping.entry.name == REDIRECT:
        return "redirect"
    return "pair" if mapping.entry.name.startswith(PAIRS) else "edge" if mapping.ends else "vertex"


def _bare_forms(mapping: MappingPlan, with_halves: bool) -> Iterator[MappingPlan]:
    """The mapping with nothing but its keys and types, and then with each one of its ends."""
    key = None if mapping.ends else mapping.key
    yield (bare := MappingPlan(EntryPlan(mapping.entry.name), mapping.type, key, [], None, mapping.ends))
    yield from (replace(bare, ends=[end]) for end in mapping.ends if with_halves)


def _among(text: pa.Array, plan: KeyPlan, wanted: list[str]) -> np.ndarray:
    """A key is also found by a spelling that the mapping would turn into it."""
    given = pa.array(wanted, pa.string())
    return holds(pc.is_in(text, pa.concat_arrays([given, normalised(given, plan, "", pa.string())]).drop_null()))


def _may_be(types: str | pa.Array, wanted: str | None) -> np.ndarray | bool:
    if wanted is None or isinstance(types, str):
        return wanted is None or _plain_name(str(types)) in (None, wanted)
    return holds(pc.equal(types, wanted))


def _plain_name(type: str) -> str | None:
    """None for the names that only the extraction uses, such as an alias of several types."""
    return None if type.startswith("\0") else type


def _identities(mapped: Mapped, rows: np.ndarray) -> pa.Array:
    parts = [pa.array(mapped.places[rows]), *(keys.take(rows) for keys in mapped.keys)]
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "\0")


def _described(mapped: Mapped, row: int) -> tuple[str | None, list[tuple[str | None, str]]]:
    def name(types: str | pa.Array) -> str | None:
        return _plain_name(types if isinstance(types, str) else types[row].as_py())

    ends = [(name(types), keys[row].as_py()) for types, keys in zip(mapped.types, mapped.keys, strict=True)]
    return ends[0][0] if mapped.edge_types is None else name(mapped.edge_types), ends
