"""A source's `extract` setting: the extractors, their settings, and the mappings that they get by default."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from graphbuilder_engine.errors import suggest
from graphbuilder_ops.registry import EXTRACTORS
from graphbuilder_ops.spec.base import Mistake, Model, Names, Text, count_or_share

SeedType = Literal["person", "place", "organisation", "thing"]
OWN_ENTRY = "extracted"  # in `vertices` and `edges`, for what users' extractors yield
_WORDS = ("text", "id", "stop_words", "min_length", "numbers", "min_count", "min_documents", "max_documents")
_SETTINGS = {
    "wiki-links": ("redirects",),
    "wiki-words": _WORDS,
    "web-links": ("redirects", "level"),
    "doc-words": _WORDS,
    "noun-context": ("text", "model", "seeds", "window", "min_count"),
}
_OWN_SETTINGS = ("fields",)


def is_users(extractor: str) -> bool:
    """Whether it is a function: in a file, in a module, or under a name that a package gives it."""
    return (
        ":" in extractor
        or "." in extractor
        or (bool(extractor) and extractor not in EXTRACTORS.own and extractor in EXTRACTORS)
    )


def _check_extractor(name: str) -> str:
    if name in EXTRACTORS.own or is_users(name):
        return name
    raise ValueError(
        f"{name!r} is not an extractor. {suggest(name, EXTRACTORS.names())} Name your own as file.py:function."
    )


class Extraction(Model):
    extract: Annotated[str, AfterValidator(_check_extractor)] | None = None
    """wiki-links, wiki-words, web-links, doc-words, noun-context, or your own as file.py:function."""
    redirects: Literal["follow", "keep"] = "follow"
    """Whether a link to a redirect becomes a link to where that leads, or redirects are pages of their own."""
    interwiki: list[Text] | None = None
    """The prefixes that lead to other wikis. Wikimedia's by default."""
    level: Literal["page", "host"] = "page"
    """What the vertices of web-links are."""
    base_url: Annotated[str, Field(pattern=r"^https?://[^/?#]+[^?#]*$")] | None = None
    """The address at which a folder of HTML is served."""
    text: Names = Field(["text"])
    """The column, or the columns, with a record's text."""
    id: Text | None = None
    """The column that names a document. By default `id`, or else the file and the line."""
    stop_words: Text | list[Text] = Field([])
    """Words to leave out: a language's code such as en, a file with a word on each line, or a list."""
    min_length: Annotated[int, Field(ge=1)] = 1
    """The fewest characters in a word."""
    numbers: bool = False
    """Whether a token without a letter is a word."""
    min_count: Annotated[int, Field(ge=1)] = 1
    """How often a word or a context must occur in all."""
    min_documents: Annotated[int, Field(ge=1)] = 1
    """In how many documents a word must occur."""
    max_documents: Annotated[Annotated[float, Field(gt=0)] | None, count_or_share(None)] = None
    """In how many it may occur: a count, or a share below 1 such as 50%."""
    model: Text = "en_core_web_sm"
    """A spaCy pipeline with a parser: its package, or its folder."""
    seeds: dict[SeedType, Text | list[Text]] = Field({})
    """For a type, its phrases: a file with one on each line, or a list. They replace the built-in ones."""
    window: Annotated[int, Field(ge=1, le=10)] = 2
    """The most words in a context."""
    fields: Names | None = None
    """The columns that your own extractor is given. All by default."""

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        allowed = _SETTINGS.get(self.extract, _OWN_SETTINGS) if self.extract else ()
        for name in sorted(self.model_fields_set.difference(allowed)):
            if owners := [kind for kind, own in {**_SETTINGS, "your own": _OWN_SETTINGS}.items() if name in own]:
                raise Mistake((name,), f"`{name}` has no effect unless `extract` is {' or '.join(owners)}. Remove it.")
        return self

    @property
    def reads_other_files(self) -> bool:
        """Whether the result also depends on code, a model or a word list, whose versions are not recorded."""
        own = self.extract and (is_users(self.extract) or self.extract == "noun-context")
        return bool(own) or (isinstance(self.stop_words, str) and not self.stop_words.isalpha())


def default_policies(extractor: str) -> dict[str, str]:
    if extractor in ("wiki-links", "web-links"):
        dangling = "drop" if extractor == "wiki-links" else "create"
        return {"self_loops": "drop", "duplicates": "merge", "dangling": dangling}
    if is_users(extractor):
        return {"dangling": "create"}
    return {} if extractor == "wiki-words" else {"duplicates": "merge"}  # only a dump names each document once


def default_mappings(source: dict[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
    """For `vertices` and `edges`, an entry's name and its mapping."""
    extractor = source["extract"]
    if is_users(extractor):
        ends = {end: {"type": {"column": f"{end}_type"}, "key": f"{end}_key"} for end in ("source", "target")}
        shared = {"type": {"column": "type"}, "properties": "all"}
        return {
            "vertices": (OWN_ENTRY, shared | {"key": "key"}),
            "edges": (OWN_ENTRY, shared | ends | {"weight": "weight"}),
        }
    page = "Host" if source.get("level") == "host" else "Page"
    first, edge, second = {
        "wiki-words": ("Page", "CONTAINS", "Word"),
        "doc-words": ("Document", "CONTAINS", "Word"),
        "noun-context": ("Phrase", "OCCURS_IN", "Context"),
    }.get(extractor, (page, "LINKS_TO", page))
    ends = {"source": {"type": first, "key": "source"}, "target": {"type": second, "key": "target"}}
    return {
        "vertices": (first, {"key": "key", "properties": "all"}),
        "edges": (edge, ends if edge == "LINKS_TO" else ends | {"weight": "count"}),
    }
