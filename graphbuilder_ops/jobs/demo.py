"""The demo: invented readers, books and loans, and the spec that maps them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphbuilder_engine.storage import Location

_READERS, _BOOKS, _LOANS = 2_000, 500, 30_000
_QUALITIES = "Silent Amber Hollow Distant Winter Salt Paper Iron Green Last Hidden Long Little Burning Glass".split()  # noqa: SIM905
_THINGS = "Harbor Orchard Lantern River Atlas Meadow Bridge Garden Compass Island Letter Tower Road Tide".split()  # noqa: SIM905
_GENRES = ["Mystery", "History", "Poetry", "Travel", "Science", "Fantasy"]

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
partition: {parts: 4}
"""


def write_demo(folder: Location) -> str:
    """Write the files that are missing, and give the spec's path."""
    random = np.random.default_rng(0)
    books = {
        "book": np.arange(_BOOKS),
        "title": [f"The {random.choice(_QUALITIES)} {random.choice(_THINGS)}" for _ in range(_BOOKS)],
        "year": random.integers(1900, 2025, _BOOKS),
        "genres": ["|".join(random.choice(_GENRES, random.integers(1, 3), replace=False)) for _ in range(_BOOKS)],
    }
    loans = {
        "reader": (_READERS * random.random(_LOANS) ** 2).astype(int),
        "book": (_BOOKS * random.random(_LOANS) ** 3).astype(int),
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
