"""What `erase` leaves beside the log: digests of the erased keys, and the uids that databases must still lose."""

import contextlib
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from pydantic import Field

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import digest
from graphbuilder_ops.store.log import COPIES
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Record

ERASED = "erased"
ANY_TYPE = ""


class Rewrite(Record):
    """How one snapshot or result was written again."""

    old_folder: str
    """Its name."""
    removed: dict[str, list[int]] = Field(default_factory=dict)
    """For each vertex type, the uids that a snapshot lost."""
    changed: list[int] = Field(default_factory=list)
    """The uids of other vertices, whose values in a result named an erased one."""


class Erasure(Record):
    format_version: int = FORMAT_VERSION
    after: int
    """The log's last entry before it."""
    salt: str
    digests: dict[str, list[str]]
    """Of the keys of each vertex type, in hex. Those under ANY_TYPE were erased without a type."""
    rewrites: dict[str, Rewrite]
    """By the new folder's name. It is written before the commit, so the log may never come to name that folder."""

    def save(self, root: Location) -> None:
        text = self.model_dump_json(indent=1)
        for folder in erasure_folders(root):
            (folder / f"{digest(text)}.json").create_once(text.encode())


class Unseen(NamedTuple):
    """What was erased from a snapshot and its results after a database got them."""

    removed: dict[str, list[int]]
    changed: list[int]

    @classmethod
    def of(cls, rewrites: Iterable[Rewrite]) -> "Unseen":
        unseen = cls({}, [])
        for rewrite in rewrites:
            unseen.changed.extend(rewrite.changed)
            for type, uids in rewrite.removed.items():
                unseen.removed.setdefault(type, []).extend(uids)
        return unseen


def erasure_folders(root: Location) -> list[Location]:
    """Each record is in both, so that the loss of one file lets no key return."""
    return [root / ERASED, root / COPIES / ERASED]


def erasure_files(root: Location) -> list[Location]:
    """Where each record belongs, whether it is there or only its copy is. No file is read."""
    names = {file.name for held in in_threads(erasure_folders(root), Location.children) for file, _ in held}
    return [root / ERASED / name for name in sorted(names) if name.endswith(".json")]


def erasures(root: Location) -> list[Erasure]:
    """From the first."""
    return sorted(in_threads(erasure_files(root), partial(_read, root)), key=lambda erasure: erasure.after)


def _read(root: Location, file: Location) -> Erasure:
    """A record is named by its checksum."""
    places = [folder / file.name for folder in erasure_folders(root)]
    for place in places:
        with contextlib.suppress(FileNotFoundError):
            if file.name == f"{digest(text := place.read().decode(errors='replace'))}.json":
                return Erasure.model_validate_json(text)
    raise GraphBuilderError(
        f"{file} is damaged, and so is {places[1]}, so erased keys could return. Restore one from a copy; or delete "
        "both, and run `graphbuilder erase --missing-ok` with those keys again."
    )


def earlier_states(root: Location, folders: list[str]) -> list[tuple[list[str], Unseen]]:
    """The names that these folders had before each erasure, from the newest, with all that was erased since."""
    states, undone = [], list[Rewrite]()
    for erasure in reversed(erasures(root)):
        if rewrites := {name: erasure.rewrites[name] for name in folders if name in erasure.rewrites}:
            folders = [rewrites[name].old_folder if name in rewrites else name for name in folders]
            undone += rewrites.values()
            states.append((folders, Unseen.of(undone)))
    return states
