"""What the names of tables and columns say about keys, and names for the types that are made of them."""

import re
from typing import NamedTuple

from graphbuilder_ops.sources.infer.columns import words

_ID_WORDS = {"id", "ids", "key", "code", "uuid", "guid", "sku", "ref", "fk", "pk", "no", "nr"}
_GLUED_ID = re.compile(r"(.{3,})(key|uuid|id)")
_PLAIN_WORDS = re.compile(
    r"(pa|val|inval|unpa|prepa|liqu|flu|hybr|andro|sol|rap|av|ac|gr|pyram|hum)id|(mon|tur|hoc)key"
)
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman", "vertices": "vertex"}
_UNCHANGED = re.compile(r"(ss|us|is|news|series|species|^.s)$")


class Name(NamedTuple):
    stem: tuple[str, ...]
    """Its words before any that says `id`: from and stop, of from_stop_id."""
    ending: str
    """That word, if it has one."""

    @classmethod
    def of(cls, column: str) -> "Name":
        own = words(column)
        while len(own) > 1 and own[-1].isdecimal() and own[0] != "column":
            own.pop()
        if own and (glued := _GLUED_ID.fullmatch(own[-1])) and not _PLAIN_WORDS.fullmatch(own[-1]):
            own[-1:] = glued.groups()
        if len(own) > 1 and own[0] in ("id", "fk") and own[-1] not in _ID_WORDS:
            own.append(own.pop(0))
        ending = own.pop() if own and own[-1] in _ID_WORDS else ""
        return cls(tuple(word for word in own if not word.isdecimal() or not ending), ending)

    def ends_with(self, phrase: tuple[str, ...]) -> bool:
        """However the words are joined: tag_class_id ends with tagclass."""
        tails = ("".join(self.stem[start:]) for start in range(len(self.stem)))
        return bool(phrase) and singular("".join(phrase)) in map(singular, tails)

    def abbreviates(self, phrase: tuple[str, ...]) -> bool:
        """cust_id for customer, and dept_no for department."""
        if not (self.stem and self.ending and phrase) or len(short := self.stem[-1]) < 3:
            return False
        return phrase[-1].startswith(short) or (phrase[-1].startswith(short[:3]) and phrase[-1][-1] == short[3:])


def singular(word: str) -> str:
    if word in _IRREGULAR or _UNCHANGED.search(word):
        return _IRREGULAR.get(word, word)
    word = re.sub(r"(?<=l)ves$", "f", word)
    word = re.sub(r"(?<=[^aeiouv])(?<!cook)(?<!calor)ies$", "y", word)
    return re.sub(r"(?:(?<=ss)|(?<=ch)|(?<=sh)|(?<=x)|(?<=tus)|(?<=bus)|(?<=ato)|(?<=hero))es$|s$", "", word)


def noun(name: str) -> tuple[str, ...]:
    """order_items gives order and item."""
    own = [word for word in words(name) if not word.isdecimal()]
    return (*own[:-1], *map(singular, own[-1:]))


def type_name(phrase: tuple[str, ...]) -> str:
    return "".join(word.capitalize() for word in (*phrase[:-1], *map(singular, phrase[-1:]))) or "Vertex"


def edge_name(phrase: tuple[str, ...] | list[str]) -> str:
    return "_".join(phrase).upper() or "EDGE"
