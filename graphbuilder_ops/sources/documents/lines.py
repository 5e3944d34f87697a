"""Text in which each line is a document, named by its file and its number."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.tables.base import Batch, InputPart
from graphbuilder_ops.sources.tables.text import TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds


class LinesInput(TextInput):
    schema = pa.schema({"id": pa.string(), "text": pa.string()})

    def __init__(self, file: InputFile, compression: str | None, source: Source, root: str) -> None:
        super().__init__(file, compression, source.for_file(file.uri).encoding)
        self.head(256)
        self._path = file.uri.removeprefix(root).lstrip("/")

    def surroundings(self) -> str:
        return self._path

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        for lines, places in self.lines(part.where):
            texts = pc.ascii_trim_whitespace(lines)
            filled = holds(pc.not_equal(texts, ""))
            names = pc.binary_join_element_wise(self._path, pa.array(places).cast(pa.string()), ":")
            table = pa.table([names, texts], schema=self.schema).select(columns).filter(filled)
            yield Batch(table, places[filled], skipped=Counter({"empty line": int(np.count_nonzero(~filled))}))
