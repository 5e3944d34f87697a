"""What `erase` leaves beside the log: digests of the erased keys, and the uids that databases must still lose."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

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
    """One for each record: a whole one, if there is one."""
    files = [file for folder in erasure_folders(root) for file, _ in folder.children() if file.name.endswith(".json")]
    chosen = {file.name: file for file in sorted(files, key=_is_whole)}
    return [chosen[name] for name in sorted(chosen)]


def _is_whole(file: Location) -> bool:
    return file.name == f"{digest(file.read().decode(errors='replace'))}.json"


def erasures(root: Location) -> list[Erasure]:
    """From the first. Each file is named by its checksum."""
    found = []
    for file in erasure_files(root):
        if not _is_whole(file):
            raise GraphBuilderError(
                f"{file} is damaged, so erased keys could return. Restore it from a copy; or delete it, and run "
                "`graphbuilder erase --missing-ok` with those keys again."
            )
        found.append(Erasure.model_validate_json(file.read()))
    return sorted(found, key=lambda erasure: erasure.after)


def earlier_states(root: Location, folders: list[str]) -> list[tuple[list[str], Unseen]]:
    """The names that these folders had before each erasure, from the newest, with all that was erased since."""
    states, undone = [], list[Rewrite]()
    for erasure in reversed(erasures(root)):
        if rewrites := {name: erasure.rewrites[name] for name in folders if name in erasure.rewrites}:
            folders = [rewrites[name].old_folder if name in rewrites else name for name in folders]
            undone += rewrites.values()
            states.append((folders, Unseen.of(undone)))
    return states
