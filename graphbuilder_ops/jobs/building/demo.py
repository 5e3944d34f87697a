"""The demo: invented readers, books and loans, the spec that maps them, and the results to compute."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.results.analyse import analyse
from graphbuilder_ops.store.graph import Graph

_READERS, _BOOKS, _LOANS = 2_000, 500, 30_000
_QUALITIES = "Silent Amber Hollow Distant Winter Salt Paper Iron Green Last Hidden Long Little Burning Glass".split()  # noqa: SIM905
_THINGS = "Harbor Orchard Lantern River Atlas Meadow Bridge Garden Compass Island Letter Tower Road Tide".split()  # noqa: SIM905
_GENRES = {
    "Mystery": "murder detective clue alibi witness secret motive inspector poison suspect night letter trial key",
    "Travel": "journey island train map desert harbor mountain sea road market village border ferry night",
    "Science": "atom theory cell experiment planet light energy proof gene orbit signal fossil number sea",
    "Fantasy": "dragon spell quest sword wizard castle forest prophecy king giant curse secret throne map",
}
# The results that its report shows.
_RESULTS: dict[str, dict[str, Any]] = {
    "rank": {"edges": "BORROWED"},
    "svd": {"rank": 12, "edges": "BORROWED"},
    "embed": {"dim": 16},
    "topics": {"topics": len(_GENRES), "edges": "MENTIONS", "iterations": 50},
}

SPEC = """\
name: library
sources:
  books: books.csv
  loans: loans.csv
vertices:
  Book: {from: books, key: book, properties: {title: string, year: int}}
edges:
  BORROWED:
    from: loans
    source: {type: Reader, key: reader}
    target: {type: Book, key: book}
    weight: days
    properties: {date: date}
  IN_GENRE:
    from: books
    source: {type: Book, key: book}
    target: {type: Genre, key: genres, split: "|"}
  MENTIONS:
    from: books
    source: {type: Book, key: book}
    target: {type: Word, key: keywords, split: " "}
partition: {parts: 4}
"""


def write_demo(folder: Location) -> str:
    """Write the files that are missing, and give the spec's path."""
    random = np.random.default_rng(0)
    names, words = list(_GENRES), [text.split() for text in _GENRES.values()]
    titles = random.permutation([f"The {quality} {thing}" for quality in _QUALITIES for thing in _THINGS])
    # A book's number gives its genre, and a reader's their favourite. Every fifth book has a second genre.
    genres = [{book % len(names), *random.integers(len(names), size=int(book % 5 == 4))} for book in range(_BOOKS)]

    def keywords(own: set[int]) -> str:
        return " ".join(words[at][int(len(words[at]) * draw**2)] for at in sorted(own) for draw in random.random(8))

    books = {
        "book": np.arange(_BOOKS),
        "title": [titles[book % len(titles)] + ("", " II", " III")[book // len(titles)] for book in range(_BOOKS)],
        "year": random.integers(1900, 2025, _BOOKS),
        "genres": ["|".join(names[at] for at in sorted(own)) for own in genres],
        "keywords": list(map(keywords, genres)),
    }
    reader = (_READERS * random.random(_LOANS) ** 2).astype(int)
    genre = np.where(random.random(_LOANS) < 0.85, reader % len(names), random.integers(len(names), size=_LOANS))
    loans = {
        "reader": reader,
        "book": (_BOOKS // len(names) * random.random(_LOANS) ** 2).astype(int) * len(names) + genre,
        "days": random.integers(1, 29, _LOANS),
        "date": pc.cast(np.datetime64("2024-01-01") + random.integers(0, 366, _LOANS), pa.date32()),
    }
    for name, columns in {"books.csv": books, "loans.csv": loans}.items():
        if not (folder / name).exists():
            with (folder / name).create() as file:
                pyarrow.csv.write_csv(pa.table(columns), file)
    if not (spec := folder / "library.yaml").exists():
        spec.write(SPEC.encode())
    return spec.uri


def analyse_demo(graph: Graph) -> list[str]:
    """Commit the results, and give their names. An edited spec may lack the edges for some."""
    usable = [None, *graph.manifest.edge_types]
    jobs = [job for job, settings in _RESULTS.items() if settings.get("edges") in usable]
    for job in jobs:
        analyse(graph, job, _RESULTS[job])
    return jobs
