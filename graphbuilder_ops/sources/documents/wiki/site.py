"""What a wiki's titles depend on: its namespaces, the prefixes that lead to other wikis, and its rule for case."""

import functools
import json
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from graphbuilder_ops.sources.documents.scanning import (
    CASED_CODES,
    CATEGORY,
    ELSEWHERE,
    FILE,
    LANGUAGE,
    OWN,
    SCHEME,
    name_table,
)

_NAMESPACE_KINDS = {"6": FILE, "14": CATEGORY}
_CANONICAL = (
    "media, special, talk, user, user talk, project, project talk, file talk, image talk, mediawiki, mediawiki talk, "
    "template, template talk, help, help talk, category talk"
)
_EXTENSIONS = "module, module talk, gadget, gadget talk, gadget definition, gadget definition talk, topic, timedtext"
_EXTENSION_KEYS = ("828", "829", "2300", "2301", "2302", "2303", "2600", "710")
_SCHEMES = "ftp, ftps, git, gopher, http, https, irc, ircs, mms, nntp, redis, sftp, ssh, svn, telnet, worldwind"
_BARE_SCHEMES = "bitcoin, geo, magnet, mailto, news, sip, sips, sms, tel, urn, xmpp"
_PROJECTS = {
    "wiki": "w",
    "wiktionary": "wikt",
    "wikibooks": "b",
    "wikinews": "n",
    "wikiquote": "q",
    "wikisource": "s",
    "wikiversity": "v",
    "wikivoyage": "voy",
}
_DOTTED_I = ("tr", "az", "kaa", "kk")
_GEORGIAN = range(0x10D0, 0x1100)


@dataclass(frozen=True)
class Site:
    prefixes: np.ndarray
    """A `name_table` of what may stand before a colon."""
    link_options: np.ndarray
    """A `name_table` of the names of an image's `link=`."""
    language: str
    capitalizes: bool

    @classmethod
    def of(cls, root: Element, interwiki: list[str] | None) -> "Site":
        """From a dump's root element, which holds its `siteinfo`."""
        names, language = _known_names(), root.get("{http://www.w3.org/XML/1998/namespace}lang", "en").lower()
        database = root.findtext(".//{*}dbname", "")
        kinds = dict.fromkeys(_BARE_SCHEMES.split(", "), ELSEWHERE) | dict.fromkeys(_SCHEMES.split(", "), SCHEME)
        if interwiki is None:
            kinds = kinds | dict.fromkeys(names["interwiki"].split(), ELSEWHERE)
            kinds |= dict.fromkeys(names["languages"].split(), LANGUAGE)
        kinds |= dict.fromkeys(interwiki or [], ELSEWHERE)
        if (own := re.fullmatch(rf"(\w+?)({'|'.join(_PROJECTS)})", database)) and interwiki is None:
            code = own[1].replace("_", "-")
            if kinds.get(code) == LANGUAGE:
                kinds |= {code: OWN} | ({_PROJECTS[own[2]]: OWN} if code == "en" else {})
                kinds |= {"wp": ELSEWHERE} if own[2] == "wiki" else {}
        namespaces = {namespace.get("key", ""): namespace for namespace in root.iterfind(".//{*}namespace")}
        extensions = zip(_EXTENSIONS.split(", "), _EXTENSION_KEYS, strict=True)
        kinds |= dict.fromkeys(
            [*_CANONICAL.split(", "), *(tag for tag, key in extensions if key in namespaces)], ELSEWHERE
        )
        kinds |= {"file": FILE, "image": FILE, "category": CATEGORY}
        for owner in (language, database):
            for key, aliases in names["aliases"].get(owner, {}).items():
                kinds |= dict.fromkeys(aliases.split("|"), _NAMESPACE_KINDS.get(key, ELSEWHERE))
        kinds |= {
            namespace.text: _NAMESPACE_KINDS.get(key, ELSEWHERE)
            for key, namespace in namespaces.items()
            if namespace.text
        }
        case = (namespaces["0"].get("case") if "0" in namespaces else None) or root.findtext(".//{*}case")
        options = ["link", *filter(None, names["link"].get(language, "").split("|"))]
        return cls(
            name_table({_folded(name): kind for name, kind in kinds.items()}),
            name_table({_folded(name): 1 for name in options}),
            language,
            case != "case-sensitive",
        )

    @property
    def first_letters(self) -> np.ndarray:
        """What each code point becomes at the start of a title. Those past its end stay."""
        return _capitals(self.language in _DOTTED_I) if self.capitalizes else np.empty(0, np.int32)


def _folded(name: str) -> str:
    return "".join(letter.lower()[0] for letter in " ".join(name.replace("_", " ").split()))


@functools.cache
def _known_names() -> dict[str, Any]:
    """Names that dumps do not list. The file says where they are from."""
    return json.loads((resources.files(__package__) / "names.json").read_bytes())


@functools.cache
def _capitals(dotted_i: bool) -> np.ndarray:
    uppers = (chr(code).upper() for code in range(CASED_CODES))
    capitals = np.array([ord(upper) if len(upper) == 1 else code for code, upper in enumerate(uppers)], np.int32)
    capitals[_GEORGIAN] = _GEORGIAN
    capitals[ord("i")] = ord("İ" if dotted_i else "I")
    return capitals
