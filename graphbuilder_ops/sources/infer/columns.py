"""What the names of columns say about their part in an edge."""

import re
from itertools import combinations
from typing import NamedTuple

_SOURCES = "source src from start origin subject subj sender citing follower caller payer orig s u h"
_TARGETS = "target tgt trg dst dest destination to end object obj receiver recipient cited"
_TARGETS += " followee followed callee payee t v o"
_SIDES = {**dict.fromkeys(_SOURCES.split(), "source"), **dict.fromkeys(_TARGETS.split(), "target")}
_PLAIN_SIDES = {"source", "src", "from", "target", "dst", "dest", "destination", "to"}
# These name two ends without saying which is which: a head is a triple's source, and an arc's target.
_TWINS = [{"head", "tail"}, {"parent", "child"}, {"left", "right"}, {"1", "2"}, {"0", "1"}, {"a", "b"}, {"i", "j"}]
_KEY_WORDS = {"node", "vertex", "id", "key", "entity", "name", "idx", "index", "uid"}
_NO_KEYS = re.compile(
    r"\b(date|time|timestamp|ts|at|year|month|day|hour|valid|type|kind|label|port|lat|latitude|lon|lng|longitude|x|y"
    r"|weight|score|count|bytes|degree|pos|position|offset)\b"
)
_GLUED = re.compile(r"(source|src|from|start|target|dst|dest|to|end)(node|vertex|id|key|nodeid)")
_WEIGHTS = {"weight", "weights", "edge weight", "edgeweight", "wt", "w", "wgt"}
_PREDICATES = {"predicate", "relation", "relationship", "rel", "interaction", "edge type", "edgetype", "edge label"}
_OWNERS = {"user", "customer", "reviewer", "author", "actor", "student", "playlist", "order", "document", "doc"}
_THINGS = {
    "item",
    "movie",
    "product",
    "book",
    "song",
    "artist",
    "track",
    "paper",
    "course",
    "business",
    "word",
    "anime",
}
_NOUNS = {*_SIDES, *_KEY_WORDS, *_OWNERS, *_THINGS, "gene", "protein", "person", "friend", "page", "drug", "disease"}


class EndpointPair(NamedTuple):
    source: int
    target: int
    """Positions among the names."""
    is_sure: bool
    """Whether the names alone settle it. src_bytes and dst_bytes, or score1 and score2, need their values to agree."""


def words(name: str) -> list[str]:
    """FromNodeId gives from, node and id. A type after a colon, as in weight:double, is left out."""
    name = re.sub(r"(?i)(?<=.):(string|int|long|float|double)$", "", name.strip())
    found = [word.lower() for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+", name)]
    return list(glued.groups()) if len(found) == 1 and (glued := _GLUED.fullmatch(found[0])) else found


def endpoint_pairs(names: list[str]) -> list[EndpointPair]:
    """The pairs of columns that are named as the two ends of an edge, the likeliest first."""
    spelt = [set(own) - _KEY_WORDS - {"nodeid"} for own in map(words, names[:200])]
    ranked = []
    for (one, first), (other, second) in combinations(enumerate(spelt), 2):
        shared, own = first & second, [*(first - second), *(second - first)]
        if _NO_KEYS.search(" ".join(shared)):
            continue
        if names[one] == names[other].rstrip("_") and _KEY_WORDS & set(words(names[one])):
            ranked.append((2, EndpointPair(one, other, True)))
        if len(own) != 2 or len(first) != len(second):
            continue
        sides = [_SIDES.get(word) for word in own]
        keyed = all(_KEY_WORDS & set(words(names[index])) for index in (one, other))
        if set(sides) == {"source", "target"}:
            is_sure = not shared and (keyed or not ({"start", "end"} & set(own) or min(map(len, own)) == 1))
            ends = (one, other) if sides[0] == "source" else (other, one)
            ranked.append(((own[0] not in ("source", "target")) + 3 * (not is_sure), EndpointPair(*ends, is_sure)))
        elif set(own) in _TWINS:
            is_sure = not shared and (keyed or len(own[0]) > 1)
            ranked.append((2 if is_sure else 5, EndpointPair(one, other, is_sure)))
    return [pair for _, pair in sorted(ranked)]


def side_of(name: str) -> str | None:
    """`source` or `target`, if the name says so whatever the other end is called."""
    own = " ".join(word for word in words(name) if word not in _KEY_WORDS)
    return _SIDES[own] if own in _PLAIN_SIDES else None


def is_like_name(field: str) -> bool:
    """Whether it is made of words that headers use."""
    own = words(field)
    return any(len(word) > 1 and word in _NOUNS for word in own) and all(
        word in _NOUNS or word in ("1", "2", "a", "b") or own[-1] == "id" for word in own
    )


def is_weight(name: str) -> bool:
    return " ".join(words(name)) in _WEIGHTS


def is_predicate(name: str, beside: str = "") -> bool:
    """`beside` is the source column, since p is a predicate only in s, p, o."""
    own = " ".join(word for word in words(name) if word not in ("id", "name"))
    short = (beside.lower(), own) in (("s", "p"), ("h", "r"))
    return (
        short or name.lower() in ("~label", ":type") or own.removesuffix(" type") in _PREDICATES or own in _PREDICATES
    )


def is_row_number(name: str) -> bool:
    return " ".join(words(name)) in ("id", "index", "idx", "row", "row id", "edge id", "unnamed 0", "column 1", "")


def two_types(source: str, target: str) -> tuple[str, str] | None:
    """Person.id and Post.id, or userId and movieId, count their keys apart."""
    stems = [[word for word in words(name) if word not in _KEY_WORDS] for name in (source, target)]
    if any(len(stem) != 1 for stem in stems) or stems[0] == stems[1]:
        return None
    one, other = stems[0][0], stems[1][0]
    dotted = all(re.fullmatch(r"[A-Z]\w+\.id", name) for name in (source, target)) and not endpoint_pairs(
        [source, target]
    )
    differ = (one in _OWNERS and other in _THINGS) or (other in _OWNERS and one in _THINGS)
    return (one.title(), other.title()) if dotted or differ else None
