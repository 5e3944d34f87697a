"""Guessing which tables hold vertices and which hold edges, and writing that as mappings."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from graphbuilder_ops.sources.infer.columns import is_predicate, is_weight, words
from graphbuilder_ops.sources.infer.naming import Name, edge_name, singular, type_name
from graphbuilder_ops.sources.infer.profile import SampledColumn, SampledTable
from graphbuilder_ops.sources.infer.references import (
    Listing,
    Reference,
    find_reference,
    named_ends,
    possible_keys,
    same_things,
)
from graphbuilder_ops.store.tables import free_name

_AMOUNT_NAME = re.compile(r"(?i)rating|score|count|amount|quantity|qty|strength|weight")
_LABEL_NAME = re.compile(r"(?i)[~:]label")
_TIME_WORDS = {"year", "month", "day", "date", "time"}
_SIDE_WORDS = {
    "source",
    "target",
    "src",
    "dst",
    "from",
    "to",
    "start",
    "end",
    "node",
    "column",
    "name",
    "login",
    "1",
    "2",
}
_MOST_TYPES = 200


class Guess(NamedTuple):
    reason: str
    mapping: dict[str, Any]


class _End(NamedTuple):
    columns: list[SampledColumn]
    types: list[str]
    share: float = 1
    """Of its keys, those that the type's table lists."""

    def written(self) -> dict[str, Any]:
        return {"type": self.types[0] if len(self.types) == 1 else self.types, **_key(self.columns)}

    @property
    def name(self) -> str:
        return ", ".join(column.name for column in self.columns)


@dataclass
class Guesser:
    tables: list[SampledTable]
    vertices: dict[str, list[Guess]] = field(default_factory=dict)
    edges: dict[str, list[Guess]] = field(default_factory=dict)
    doubts: list[tuple[str, Guess]] = field(default_factory=list)
    """Entries of `edges` that may be wrong. Where not even that can be told, the mapping is empty."""
    _listings: dict[SampledTable, Listing] = field(default_factory=dict)

    def run(self) -> None:
        self._choose_keys()
        references = {table: self._references(table) for table in self.tables}
        pointed_at = {
            target.table
            for table, own in references.items()
            for reference in _sure(own)
            for target in reference.targets
            if target.table is not table or table.primary_key or not named_ends(table)
        }
        for table in [table for table in self._listings if table not in pointed_at]:
            if self._joins_two(table, _sure(references[table])):
                del self._listings[table]
        self._name_types()
        references = {table: self._references(table) for table in self.tables}
        for table in self.tables:
            (self._map_vertices if table in self._listings else self._map_edges)(table, references[table])

    def type_of(self, column: SampledColumn, table: SampledTable) -> str | None:
        """The vertex type whose keys a column of a further table surely holds."""
        found = find_reference(column, table, list(self._listings.values()))
        return found.targets[0].type if found and not found.doubt else None

    def _choose_keys(self) -> None:
        """Of a table's unique columns, its key is the one that other tables point at most."""
        possible = {table: keys for table in self.tables if (keys := possible_keys(table))}
        everything, votes = [listing for keys in possible.values() for listing in keys], Counter[Listing]()
        for table in self.tables if any(keys[1:] for keys in possible.values()) else ():
            others = [listing for listing in everything if listing.table is not table]
            for column in (column for column in table.columns if not column.is_unique):
                found = find_reference(column, table, others, _end_number(table, column))
                votes.update(found.targets if found and not found.doubt else ())
        self._listings = {table: max(keys, key=votes.__getitem__) for table, keys in possible.items()}

    def _references(self, table: SampledTable) -> list[Reference]:
        listings, own = list(self._listings.values()), self._listings.get(table)
        found = []
        for key in table.foreign_keys or []:
            pairs = {
                theirs.casefold(): table.column(ours) for ours, theirs in zip(key.columns, key.target, strict=False)
            }
            target = self._listings.get(key.table)
            if target and pairs.keys() == {column.name.casefold() for column in target.key}:
                found.append(Reference([pairs[column.name.casefold()] for column in target.key], [target]))
            else:
                doubt = f"it points at {', '.join(key.target)} of {key.table.name}, which is not that table's key"
                found.append(Reference(list(pairs.values()), doubt=doubt))
        taken = {column for reference in found for column in reference.columns}
        taken |= {*own.key} if own and len(own.key) == 1 else set()
        objects = {inner.key[0].name: inner for inner in listings if inner.table.parent is table}
        for column in (column for column in table.columns if column not in taken):
            if column.name in objects:  # whatever other table has the same keys
                found.append(Reference([column], [objects[column.name]]))
            elif reference := find_reference(column, table, listings, _end_number(table, column)):
                if table.foreign_keys is not None:
                    reference.doubt = reference.doubt or "the database does not declare it"
                found.append(reference)
        return sorted(found, key=lambda reference: min(map(table.columns.index, reference.columns), default=0))

    def _joins_two(self, table: SampledTable, references: list[Reference]) -> bool:
        """Whether a table that has a key, and that nothing points at, is a table of edges all the same."""
        listing, joined = self._listings[table], {column for own in references for column in own.columns}
        owns_lists = any(inner.parent is table and inner.columns[:1] == listing.key for inner in self.tables)
        if table.parent or (owns_lists and not named_ends(table)):
            return False
        if (ends := named_ends(table)) and table.foreign_keys is None:
            return joined <= {*ends}
        if len(references) == 2 and all(column.is_full for column in joined):
            rest = [column for column in table.columns if column not in {*joined, *listing.key}]
            is_bare = all(column.kind == "other" or _is_amount(column) for column in rest)
            return joined <= {*listing.key} or (len(listing.key) == 1 and is_bare)
        # A key that is another table's, and then a second such column, or a name like person_speaks_language.
        if listing.key != table.columns[:1] or not (base := self._extended(listing)):
            return False
        is_sentence = len(table.phrase) > len(base.table.phrase) + 1 and len(table.columns) == 2
        return is_sentence or [reference.columns for reference in references] == [table.columns[1:2]]

    def _extended(self, listing: Listing) -> Listing | None:
        """The table to whose vertices this one only adds properties, as links.csv does to movies.csv."""
        if listing.table.primary_key:
            return None

        better = self._better(listing)
        if listing.is_own:
            better = [own for own in better if own.table.phrase == listing.table.phrase or _lists_object(own, listing)]
            return next((other for other in better if listing.table.parent or _overlap(listing.key, other.key)), None)
        found = find_reference(listing.key[0], listing.table, better)
        return found.targets[0] if found and not found.doubt else None

    def _better(self, listing: Listing) -> list[Listing]:
        """Those with a better claim to list the vertices that it lists."""

        def rank(own: Listing) -> tuple[bool, bool, int, int]:
            return own.is_own, not own.table.parent, own.table.rows, -self.tables.index(own.table)

        return [other for other in self._listings.values() if rank(other) > rank(listing)]

    def _name_types(self) -> None:
        bases = {listing: self._extended(listing) for listing in self._listings.values()}
        for listing in (listing for listing, base in bases.items() if not base):
            table, stem = listing.table, listing.key[0].words.stem
            is_plural = words(table.name)[-1:] != [*table.phrase[-1:]]
            by_key = stem and listing.key[0].is_id and not listing.is_own and not is_plural
            # A file's name may run words together that a column keeps apart, as TagClass.id does.
            spelt = (column.words.stem for other in self.tables for column in other.columns)
            phrase = max([table.phrase, *(own for own in spelt if "".join(own) == "".join(table.phrase))], key=len)
            listing.type = free_name(type_name(stem if by_key else phrase), self._types())
        for listing in bases:
            base = listing
            while further := bases[base]:
                base = further
            listing.type = base.type

    def _types(self) -> list[str]:
        return [listing.type for listing in self._listings.values()]

    def _map_vertices(self, table: SampledTable, references: list[Reference]) -> None:
        listing = self._listings[table]
        own, used = _End(listing.key, [listing.type]), {*listing.key}
        if not table.parent and (other := same_things(listing, self._better(listing))):
            references = [Reference(listing.key, [other]), *references]
        for reference in references:
            if self._add_reference(table, own, reference):
                used |= {*reference.columns}
        for column in (column for column in table.columns if column not in used):
            is_object = "." in column.name and column.words.ending == "id" and column.words.stem
            if (column.holds_several and column.kind == "text") or (is_object and not table.parent):
                target = _End([column], [free_name(type_name(column.words.stem), self._types())])
                reason = f"{column.name} " + ("is an object's id" if is_object else "holds several values in each row")
                self._add_edges(_has(column), Guess(reason, _joining(table, own, target)))
                used.add(column)
        lists = {inner.settings.get("explode") for inner in self.tables if inner.parent is table}
        rest = [column for column in table.columns if column not in used and column.name not in lists]
        label = next((column for column in rest if _LABEL_NAME.fullmatch(column.name) and column.is_full), None)
        mapping = {"from": table.name, **_type_from(label), **_key(listing.key), **_properties(rest, label)}
        reason = "is the primary key of" if table.primary_key else "is different in each row of"
        reason = "has the same values beside it throughout" if table.parent else reason
        self.vertices.setdefault(listing.type, []).append(Guess(f"{own.name} {reason} {table.name}", mapping))

    def _add_reference(self, table: SampledTable, own: _End, reference: Reference) -> bool:
        target = _end(reference)
        [column, *more], name = reference.columns, f"HAS_{edge_name(words(target.types[0]))}"
        if not more and not any(column.words == listing.key[0].words for listing in reference.targets):
            name = _has(column)
        if reference.doubt:
            self._doubt(table, reference, name, own, target)
        else:
            reason = f"{target.name} holds keys of {' and '.join(target.types)}"
            self._add_edges(name, Guess(reason, _joining(table, own, target)))
        return not reference.doubt

    def _doubt(self, table: SampledTable, reference: Reference, name: str, *ends: _End) -> None:
        types = " or ".join(target.type for target in reference.targets) or "another table"
        reason = f"{_end(reference).name} of {table.name} may hold keys of {types}, but {reference.doubt}."
        firsts = [end._replace(types=end.types[:1]) for end in ends]
        self.doubts.append((name, Guess(reason, _joining(table, *firsts) if reference.targets and ends else {})))

    def _map_edges(self, table: SampledTable, references: list[Reference]) -> None:
        by_column = {column: reference for reference in references for column in reference.columns}
        if pair := None if table.parent else named_ends(table) or _of_one_type(references):
            known = [by_column[end] for end in pair if end in by_column]
            if (unsure := next((own for own in known if own.doubt), None)) and not _settle(known):
                ends = [_End([end], _end(by_column.get(end, unsure)).types) for end in pair]
                self._doubt(table, unsure, edge_name(words(table.name)), *ends)
                return
            ends = self._paired(pair, by_column)
        else:
            ends = self._ends(table, references)
        if len(ends) < 2:
            self._give_up(table, ends)
            return
        used, name = {column for end in ends for column in end.columns}, self._verb(table, *ends[:2])
        for reference in (reference for reference in references if not used >= {*reference.columns}):
            if pair and not reference.doubt:
                reference.doubt = f"its rows already join {ends[0].name} to {ends[1].name}, so it is a property"
            self._add_reference(table, ends[0], reference)
        rest = [column for column in table.columns if column not in used]
        label = next((column for column in rest if _is_edge_type(column, ends[0])), None)
        mapping = {"from": table.name, **_type_from(label)} | _joining(table, *ends[:2])
        amounts = [column for column in rest if column.is_number and column.is_full]
        weights = [column for column in amounts if is_weight(column.name) and (column.name[1:] or len(rest) < 3)]
        weights += [column for column in amounts if _is_amount(column)]
        weights += [column for column in amounts if column.name == "column3" and _is_small(column)]
        mapping |= {"weight": weights[0].name} if weights else {}
        direction = next((column for column in rest if column.distinct.to_pylist()[:2] == ["Undirected"]), None)
        mapping |= {"direction": "undirected"} if direction else {}
        reason = f"each row of {table.name} joins {ends[0].name} to {ends[1].name}"
        self._add_edges(name, Guess(reason, mapping | _properties(rest, label, direction, *weights[:1])))

    def _paired(self, pair: tuple[SampledColumn, ...], references: dict[SampledColumn, Reference]) -> list[_End]:
        known = [_end(references[column]) for column in pair if column in references]
        if len(known) == 2:
            return known
        shared = tuple(word for word in pair[0].words.stem if word in pair[1].words.stem and word not in _SIDE_WORDS)
        types = known[0].types if known else [type_name(shared)]
        return [_end(references[end]) if end in references else _End([end], types, 0 if known else 1) for end in pair]

    def _ends(self, table: SampledTable, references: list[Reference]) -> list[_End]:
        """Columns that hold listed keys come first, then those named as ids, and then the text of a narrow table."""
        ends = [_end(reference) for reference in _sure(references)]
        if table.parent and (listing := self._listings.get(table.parent)) and listing.key == table.columns[:1]:
            ends = [_End(listing.key, [listing.type]), *(end for end in ends if end.columns != listing.key)]
        taken = {column for end in ends for column in end.columns}
        free = [column for column in table.columns if column not in taken and column.kind != "other"]
        ids = [column for column in free if column.is_id and column.words.stem and len(column.distinct)]
        ids = [column for column in ids if column.words.stem[-1] not in _TIME_WORDS]
        if ends and not table.parent:  # of several, the one that a table is named after, or that tells most
            phrases = [*(own.phrase for own in self.tables), *((singular(word),) for word in table.phrase)]
            ids.sort(key=lambda column: (column.words.stem not in phrases, -len(column.distinct)))
        texts = [column for column in free if column.kind == "text" and column not in ids]
        is_narrow = len(table.columns) <= 4 and len(texts) + len(ids) + len(ends) == 2
        spare = [*ids, *(texts if is_narrow or table.parent else free if len(table.columns) == 2 else [])]
        for column in list(dict.fromkeys(spare))[: max(0, 2 - len(ends))]:
            stem = table.phrase if table.parent and not column.is_id else column.words.stem
            name = "Vertex" if stem[:1] == ("column",) and column.kind == "integer" else type_name(stem)
            ends.append(_End([column], [free_name(name, self._types())]))
        return sorted(ends[:2], key=lambda end: table.columns.index(end.columns[0]))

    def _give_up(self, table: SampledTable, known: list[_End]) -> None:
        if len(table.columns) == 1 and any(inner.parent is table for inner in self.tables):
            return
        reason = f"Nothing is mapped from {table.name}: it has no key, and no two columns that are clearly keys."
        taken = {column for end in known for column in end.columns}
        columns = [column for column in table.columns if column.kind != "other" and column not in taken]
        ends = [*known, *(_End([column], [type_name(column.words.stem)]) for column in columns)][:2]
        self.doubts.append((edge_name(words(table.name)), Guess(reason, _joining(table, *ends) if ends[1:] else {})))

    def _verb(self, table: SampledTable, source: _End, target: _End) -> str:
        """person_knows_person gives KNOWS."""
        if table.parent:
            return f"HAS_{edge_name(table.phrase)}"
        own = [word for word in words(table.name) if not word.isdecimal()][-len(table.phrase) :]
        starts = [size for size in range(1, len(own)) if singular("".join(own[:size])) == source.types[0].lower()]
        stops = [size for size in range(1, len(own)) if singular("".join(own[size:])) == target.types[0].lower()]
        stops += [-1] * (len(table.columns) == 2)  # the last word may only describe the second column
        return edge_name((own[starts[0] : stops[0]] if starts and stops else []) or own)

    def _add_edges(self, name: str, guess: Guess) -> None:
        self.edges.setdefault(free_name(name, self._types()), []).append(guess)


def _sure(references: list[Reference]) -> list[Reference]:
    return [reference for reference in references if not reference.doubt]


def _of_one_type(references: list[Reference]) -> tuple[SampledColumn, ...]:
    """Of several references, two to the same table are likeliest to be an edge's ends."""
    single = [reference for reference in _sure(references) if len(reference.columns) == 1]
    pairs = ((one, other) for one, other in combinations(single, 2) if one.targets == other.targets)
    return next(((one.columns[0], other.columns[0]) for one, other in pairs), ())


def _settle(ends: list[Reference]) -> bool:
    """If just one table could hold the keys of both ends, it does."""
    shared = [target for target in ends[0].targets if target in ends[-1].targets]
    for end in ends if len(ends) == 2 and len(shared) == 1 else ():
        end.targets, end.doubt = shared, ""
    return not any(end.doubt for end in ends)


def _end_number(table: SampledTable, column: SampledColumn) -> int | None:
    return ends.index(column) if column in (ends := named_ends(table) or ()) else None


def _end(reference: Reference) -> _End:
    types = list(dict.fromkeys(target.type for target in reference.targets))
    is_whole = all(target.table.is_whole for target in reference.targets)
    return _End(reference.columns, types or ["Vertex"], reference.share if is_whole else 1)


def _overlap(one: list[SampledColumn], other: list[SampledColumn]) -> bool:
    return bool(one[0].share_in(other[0].distinct))


def _lists_object(listing: Listing, objects: Listing) -> bool:
    """As web_users does with its user_id for the objects `user: {id}`."""
    key, theirs = listing.key[0], objects.key[0]
    is_same_name = bool(key.words.stem) and key.words == theirs.words
    return bool(objects.table.parent) and is_same_name and theirs.share_in(key.distinct) >= 0.8


def _has(column: SampledColumn) -> str:
    """manager_id gives HAS_MANAGER, and reports_to gives REPORTS_TO."""
    stem = column.words.stem or Name.of(f"{column.name}_id").stem
    if len(stem) > 1 and (stem[0] in ("has", "is") or stem[-1] in ("to", "by", "of", "in", "via")):
        return edge_name(stem)
    return edge_name(["has", *stem[:-1], *map(singular, stem[-1:])])


def _key(columns: list[SampledColumn]) -> dict[str, Any]:
    names = [column.name for column in columns]
    return {"key": names, **columns[0].spelling} | ({"key": names[0]} if len(names) == 1 else {})


def _joining(table: SampledTable, source: _End, target: _End) -> dict[str, Any]:
    mapping = {"from": table.name, "source": source.written(), "target": target.written()}
    return mapping | ({"dangling": "create"} if min(source.share, target.share) < 0.8 else {})


def _is_amount(column: SampledColumn) -> bool:
    return not column.is_id and bool(_AMOUNT_NAME.fullmatch(" ".join(column.words.stem)))


def _is_small(numbers: SampledColumn) -> bool:
    """Unlike times in seconds."""
    return not any(re.match(r"\d{9}", text) for text in numbers.distinct[:100].to_pylist())


def _is_edge_type(column: SampledColumn, source: _End) -> bool:
    is_few = column.is_full and column.kind == "text" and len(column.distinct) <= _MOST_TYPES
    return is_few and is_predicate(column.name, source.name)


def _type_from(column: SampledColumn | None) -> dict[str, Any]:
    return {"type": {"column": column.name}} if column else {}


def _properties(columns: list[SampledColumn], *used: SampledColumn | None) -> dict[str, Any]:
    readings = {
        column.name: column.reading["type"] if list(column.reading) == ["type"] else column.reading
        for column in columns
        if column not in used
    }
    return {"properties": readings if any(readings.values()) else list(readings)} if readings else {}
