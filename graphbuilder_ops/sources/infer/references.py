"""Guessing each table's key, and which columns hold another table's keys."""

import functools
import math
import re
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.infer.columns import endpoint_pairs
from graphbuilder_ops.sources.infer.edge_columns import ColumnSample, joins_later_pair
from graphbuilder_ops.sources.infer.naming import Name, singular
from graphbuilder_ops.sources.infer.profile import SampledColumn, SampledTable

_MOSTLY, _NEARLY_ALL = 0.8, 0.95
_LITTLE_CHANCE = 1e-4
_STEPS = (-3, -2, -1, 1, 2, 3)
_OWN_KIND = re.compile(r"parent|manager|mgr|boss|supervisor|mentor|reportsto|replyto|replyof|mother|father|spouse")
_PERSON_ROLE = re.compile(
    r"(author|owner|creator|follower|followee|followed|following|friend|sender|recipient|receiver|assignee|reviewer"
    r"|buyer|seller|payer|payee|caller|callee|manager|moderator|rep|referrer|liker|voter|[a-z]+edby)$"
)
_PEOPLE = {"user", "person", "account", "member", "employee", "customer", "profile", "staff", "contact"}
_PLAIN_KEYS = {Name((), "id"), Name((), "key"), Name((), "code"), Name(("name",), ""), Name(("column", "1"), "")}


@dataclass(eq=False)
class Listing:
    """A table that may list vertices, with a key that it may list them by."""

    table: SampledTable
    key: list[SampledColumn]
    is_own: bool
    """Whether the key is declared, or named as the table's own."""
    type: str = ""


class Evidence(IntEnum):
    VALUES_FIT = 0  # which small numbers do by chance
    PERSON_ROLE = 1
    FILE_NAME = 2
    OWN_KIND = 3
    VALUES = 4
    SHORT_NAME = 5
    NAME = 6


class Candidate(NamedTuple):
    evidence: Evidence
    letters: int
    """Of the name that fits, so that order_item_id goes to OrderItem and not to Item."""
    share: float
    listing: Listing


@dataclass(eq=False)
class Reference:
    columns: list[SampledColumn]
    targets: list[Listing] = field(default_factory=list)
    """Several where its keys are spread over them, or if it is in doubt, where any may be meant."""
    share: float = 1
    doubt: str = ""


def possible_keys(table: SampledTable) -> list[Listing]:
    """The likeliest first."""
    if table.primary_key:
        return [Listing(table, [table.column(name) for name in table.primary_key], True)]
    if "explode" in table.settings:
        return []
    unique = [column for column in table.columns if column.is_unique and column.kind != "other"]
    own = [column for column in unique if _is_own(column.words, table)]
    first = [column for column in unique if column is table.columns[0] and not _starts_with_two_ends(table)]
    others = [column for column in unique if column.is_id or column.kind == "text"] if own or first else []
    return [Listing(table, [column], column in own) for column in dict.fromkeys([*own, *first, *others])]


def repeated_entity(table: SampledTable) -> SampledTable | None:
    """Where a table's own id repeats, the columns that repeat with it are taken out as a table of vertices."""
    if table.parent or table.foreign_keys is not None or possible_keys(table) or named_ends(table):
        return None
    key = next((column for column in table.columns if column.is_full and _is_own(column.words, table)), None)
    own = [column for column in table.columns if key and column is not key and key.determines(column)]
    if not key or key.kind == "other" or not any(len(column.distinct) > 1 for column in own):
        return None
    table.columns = [column for column in table.columns if column not in own]
    key.words = Name(table.phrase, "id")
    return table.entity(key, own, table.phrase)


def _is_own(name: Name, table: SampledTable) -> bool:
    is_plain = not name.stem and name.ending in ("id", "uuid", "guid", "key", "pk")
    is_named = Name(table.phrase, "").ends_with(name.stem) or (len(name.stem) == 1 and name.abbreviates(table.phrase))
    if "_".join(table.phrase).count("_") > 1 and table.phrase[:1] != table.phrase[-1:] and name.stem != table.phrase:
        is_named &= table.columns[0].words == name  # the last word of post_hasCreator_person is another table's
    is_end = name in [column.words for column in table.columns[:2]] and _starts_with_two_ends(table)
    return is_plain or (is_named and bool(name.ending) and not is_end)


def _starts_with_two_ends(table: SampledTable) -> bool:
    """As user_id, movie_id does, however few its rows are."""
    if len(table.columns) < 2:
        return False
    one, other = table.columns[:2]
    if any(pair.is_sure for pair in endpoint_pairs([one.name, other.name])):
        return True
    is_own = singular("".join(one.words.stem)) == "".join(table.phrase) or (
        len(table.phrase) == 1 and one.words.abbreviates(table.phrase)
    )
    are_ids = all(column.is_id and column.words.stem for column in (one, other))
    return are_ids and not is_own and (not other.is_unique or len(table.columns) == 2 or table.rows < 20)


@functools.lru_cache(maxsize=1)  # it is asked for each column in turn
def named_ends(table: SampledTable) -> tuple[SampledColumn, SampledColumn] | None:
    """The two columns that are named like a source and a target, or are all that an edge list has."""
    columns = table.columns
    if columns[2:] and table.settings.get("header") is False and not columns[0].is_unique:
        top = {column.name: column.values[:1000].to_pylist() for column in columns[:3]}
        if columns[1].kind == columns[2].kind != "other" and joins_later_pair(ColumnSample(table.name, top, False)):
            return columns[1], columns[2]
    for pair in endpoint_pairs([column.name for column in columns]):
        one, other = columns[pair.source], columns[pair.target]
        if "other" in (one.kind, other.kind):
            continue
        are_keys = (one.is_id and other.is_id) or one.kind == other.kind == "text" or max(pair[:2]) == 1
        if pair.is_sure or (are_keys and (one.share_in(other.distinct) or len(columns) <= 3)):
            return one, other
    fields = [column for column in columns if "." in column.name and column.kind == "text" and not table.parent]
    for one, other in combinations(fields, 2):  # as user.name and friend.name are
        is_same = one.name.rpartition(".")[2] == other.name.rpartition(".")[2] in ("id", "name", "key", "login")
        if is_same and one.share_in(other.distinct) and not _copies(one, other):
            return one, other
    if len(columns) < 2 or "other" in (columns[0].kind, columns[1].kind) or columns[0].kind != columns[1].kind:
        return None
    one, other = columns[:2]
    is_bare = one.name == "column1" and table.settings.get("header") is False and len(columns) <= 4
    are_words = len(columns) <= 3 and not one.is_id and not other.is_id and one.kind == "text"
    if is_bare and one.kind == "integer":  # unless it gives each vertex one of a few classes
        return None if one.is_unique and len(one.distinct) > 10 * len(other.distinct) else (one, other)
    return (one, other) if (is_bare or are_words) and other.share_in(one.distinct) and not _copies(one, other) else None


def _copies(one: SampledColumn, other: SampledColumn) -> bool:
    """Whether two columns of one table mostly say the same."""
    return len(one.values) == len(other.values) and (pc.mean(pc.equal(one.values, other.values)).as_py() or 0) > 0.5


def find_reference(
    column: SampledColumn, table: SampledTable, listings: list[Listing], end: int | None = None
) -> Reference | None:
    """`end` is 0 or 1 if the column is named as a source or a target."""
    if column.kind == "other" or not len(column.distinct):
        return None
    single = [listing for listing in listings if len(listing.key) == 1 and listing.key[0] is not column]
    single = [own for own in single if own.table is not table or not _copies(column, own.key[0])]
    found = [candidate for listing in single if (candidate := _judged(column, table, listing, end))]
    found.sort(key=lambda candidate: (candidate[:3], candidate.listing.is_own), reverse=True)
    is_open = end is not None and not (found and (found[0].share == 1 or found[0].evidence >= Evidence.SHORT_NAME))
    if is_open and (spread := _spread_over(column, [listing for listing in single if listing.table is not table])):
        return Reference([column], spread)
    if not found:
        return None
    best = found[0]
    is_alias = column.words.stem[:1] == table.phrase and end is None  # as team_id_old is in a table of teams
    if is_alias and best.evidence == Evidence.VALUES and best.share < 1:
        return None
    rivals = {own.listing.type or own.listing: own.listing for own in reversed(found) if own[:3] == best[:3]}
    rivals = {name: own for name, own in rivals.items() if own.is_own == best.listing.is_own}
    if best.evidence == Evidence.VALUES_FIT or len(rivals) > 1:
        sizes = sorted((len(listing.key[0].distinct), index) for index, listing in enumerate(rivals.values()))
        fills = len(column.distinct) >= _MOSTLY * sizes[0][0] and all(size >= 2 * sizes[0][0] for size, _ in sizes[1:])
        if end is not None and (fills or len(rivals) == 1):
            return Reference([column], [list(rivals.values())[sizes[0][1]]], best.share)
        why = "they may just be small numbers" if len(rivals) == 1 else "nothing tells which"
        return Reference([column], list(rivals.values())[::-1], best.share, why)
    is_loose = best.share < 0.5 and best.listing.table.is_whole
    return Reference([column], [best.listing], best.share, f"only {best.share:.0%} of them are there" * is_loose)


def _judged(column: SampledColumn, table: SampledTable, listing: Listing, end: int | None) -> Candidate | None:
    name, key, phrase = column.words, listing.key[0], listing.table.phrase
    share, is_text = column.share_in(key.distinct), column.kind == "text"
    is_same_name = key.words not in _PLAIN_KEYS and (
        name == key.words or (name.ending == key.words.ending and name.ends_with(key.words.stem))
    )
    is_counted = not is_text and not column.is_id and name.stem[-1:] != tuple(map(singular, name.stem[-1:]))
    if is_same_name or (name.ends_with(phrase) and (not is_counted or column.holds_several)):
        is_unseen = not listing.table.is_whole and column.kind == key.kind and (column.is_id or is_same_name)
        if is_unseen or share >= (1e-9 if column.is_id else 0.5 if is_text else _NEARLY_ALL):
            return Candidate(Evidence.NAME, len("".join(key.words.stem if is_same_name else phrase)), share, listing)
    said, is_end = (singular if column.holds_several else str)("".join(name.stem)), end is not None
    if is_end and share >= 0.5 and _names_end(table.phrase, phrase, end):
        return Candidate(Evidence.FILE_NAME if not is_text else Evidence.VALUES, 1, share, listing)
    if share < _MOSTLY and not (is_end and share and (share >= 0.5 or not listing.table.is_whole)):
        return None
    starts_like = bool(name.stem and phrase) and len(name.stem[0]) > 3 and phrase[-1].startswith(name.stem[0])
    if name.abbreviates(phrase) or (starts_like and share == 1 and len(column.distinct) == len(key.distinct)):
        return Candidate(Evidence.SHORT_NAME, 0, share, listing)
    is_key_like = column.is_id or is_end
    if is_text:
        is_enough = is_key_like or len(column.distinct) > 2 or bool(_OWN_KIND.match(said) or _PERSON_ROLE.search(said))
        is_likely = is_end or share >= _NEARLY_ALL or not (column.is_id and name.stem)
        return Candidate(Evidence.VALUES, 0, share, listing) if is_enough and is_likely else None
    if _chance(column, key, share) < _LITTLE_CHANCE:
        return Candidate(Evidence.VALUES, 0, share, listing)
    if listing.table is table and _OWN_KIND.match(said):
        return Candidate(Evidence.OWN_KIND, 0, share, listing)
    if _PERSON_ROLE.search(said) and phrase[-1:] and phrase[-1] in _PEOPLE:
        return Candidate(Evidence.PERSON_ROLE, 0, share, listing)
    could_be = is_end or (column.is_id and share == 1 and not column.is_unique and listing.table is not table)
    return Candidate(Evidence.VALUES_FIT, 0, share, listing) if could_be else None


def same_things(listing: Listing, others: list[Listing]) -> Listing | None:
    """A table with a row for each of this one's, to judge by keys that are too far apart to agree by chance."""
    [key, *more] = listing.key
    if more or key.kind != "integer" or listing.table.foreign_keys is not None:
        return None
    single = (other for other in others if len(other.key) == 1 and other.type != listing.type)
    return next(
        (own for own in single if _chance(key, own.key[0], key.share_in(own.key[0].distinct)) < _LITTLE_CHANCE), None
    )


def _names_end(table: tuple[str, ...], phrase: tuple[str, ...], end: int | None) -> bool:
    """person_likes_post names its source first and its target last, and user_follows names both at once."""
    starts = any(singular("".join(table[:size])) == "".join(phrase) for size in range(1, len(table)))
    ends = len(table) > len(phrase) and Name(table, "").ends_with(phrase)
    return (ends or (starts and len(table) == len(phrase) + 1)) if end else starts


def _chance(column: SampledColumn, key: SampledColumn, share: float) -> float:
    """That so many numbers are keys by accident, given how many of the numbers next to them are."""
    if key.kind != "integer" or share < _NEARLY_ALL:
        return 1
    own, keys = (pc.cast(texts, pa.int64()).to_numpy() for texts in (column.distinct, key.distinct))
    near = np.add.outer(own, _STEPS).ravel()
    near = near[(keys.min() <= near) & (near <= keys.max())]
    density = (np.isin(near, keys).sum() + 1) / (len(near) + 1)
    return _binomial_tail(round(share * len(own)), len(own), density)


def _binomial_tail(hits: int, trials: int, rate: float) -> float:
    """Chernoff's bound."""
    if (share := hits / trials) <= rate:
        return 1
    misses = (trials - hits) * math.log((1 - rate) / (1 - share)) if hits < trials else 0
    return math.exp(hits * math.log(rate / share) + misses)


def _spread_over(column: SampledColumn, listings: list[Listing]) -> list[Listing]:
    """The tables that hold the column's keys among them, if no key is in two."""
    holders = [listing for listing in listings if column.share_in(listing.key[0].distinct)]
    if len(holders) < 2:
        return []
    keys = pa.concat_arrays([listing.key[0].distinct for listing in holders])
    return holders if len(keys.unique()) == len(keys) and column.share_in(keys) >= _NEARLY_ALL else []
