"""What folders hold, asked once. On S3 each question is a request, so they are asked in bulk or at the same time."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from pyarrow import fs

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import Location

Answer = TypeVar("Answer")
Children = list[tuple[Location, fs.FileInfo]]


class Folders:
    """Threads may share one: a folder counts as listed only once all that it holds is noted."""

    def __init__(self) -> None:
        self._children: dict[Location, Children] = {}
        self._infos: dict[Location, fs.FileInfo] = {}
        self._whole: set[Location] = set()

    def children(self, folder: Location) -> Children:
        if folder not in self._children:
            self._infos.update(found := folder.children())
            self._children[folder] = found
        return self._children[folder]

    def info(self, place: Location) -> fs.FileInfo:
        if place not in self._infos:
            is_listed = place.parent in self._children and not place.is_local  # a disk's listing omits some kinds
            self._infos[place] = fs.FileInfo(place.path, fs.FileType.NotFound) if is_listed else place.info()
        return self._infos[place]

    def has(self, place: Location) -> bool:
        return self.info(place).type != fs.FileType.NotFound

    def list_all_below(self, folder: Location) -> None:
        """S3 lists a thousand files with one request, however many folders they are in."""
        if folder.is_local or folder in self._whole:
            return
        found = folder.children(recursive=True)
        held: dict[Location, Children] = {child: [] for child, info in found if not info.is_file} | {folder: []}
        for child, info in found:
            held[Location(child.parent.uri.rstrip("/"))].append((child, info))
        self._infos.update(found)
        self._children |= held
        self._whole |= held.keys()

    def list_each(self, folders: list[Location], with_all_below: bool) -> None:
        known, fetch = (self._whole, self.list_all_below) if with_all_below else (self._children, self.children)
        ask_each([folder for folder in folders if folder not in known], fetch)


def ask_each(places: Iterable[Location], question: Callable[[Location], Answer]) -> list[Answer]:
    places = list(places)
    is_far = len(places) > 1 and not places[0].is_local
    return in_threads(places, question, 32) if is_far else list(map(question, places))
