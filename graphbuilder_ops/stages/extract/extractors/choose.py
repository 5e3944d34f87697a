"""From a source's `extract` setting to its extractor."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.stages.extract.documents.base import DocumentInput
from graphbuilder_ops.stages.extract.extractors.base import Extractor
from graphbuilder_ops.stages.extract.extractors.links import Links
from graphbuilder_ops.stages.extract.extractors.nouns import NounContexts
from graphbuilder_ops.stages.extract.extractors.own import Own
from graphbuilder_ops.stages.extract.extractors.words import Words
from graphbuilder_ops.stages.extract.readers.jsonl import WHOLE_LINE, JsonLinesInput
from graphbuilder_ops.stages.extract.sources import OpenSource
from graphbuilder_ops.stages.user_code import UserFunction


def choose_extractor(spec: Spec, records: OpenSource) -> Extractor:
    """It also notes the columns to read."""
    path = ("sources", records.name)
    try:
        extractor = _extractor(records, spec.origin.folder)
    except GraphBuilderError as error:
        raise spec.error(path, str(error)) from None
    source = records.settings
    settings = dict.fromkeys(source.text, "text") | {source.id: "id"} | dict.fromkeys(source.fields or [], "fields")
    for column in extractor.reads:
        records.resolve(spec, column, (*path, settings.get(column, "extract")), required=column in settings)
    return extractor


def _extractor(records: OpenSource, spec_folder: str) -> Extractor:
    source, columns = records.settings, list(records.columns)
    folder = resolve(source.folder or ".", spec_folder)
    if source.extract in ("wiki-links", "web-links"):
        return Links(source)
    if source.extract in ("wiki-words", "doc-words"):
        redirects = all(isinstance(input, DocumentInput) for input in records.inputs) and "redirect" in columns
        return Words(source, folder, columns, redirects)
    if source.extract == "noun-context":
        return NounContexts(source, folder)
    function = UserFunction.find(source.extract or "", spec_folder)
    as_objects = all(isinstance(input, JsonLinesInput) for input in records.inputs)
    if as_objects and not getattr(function.function, "vectorized", False):
        columns = [WHOLE_LINE, *source.types, *source.select]
    return Own(function, source.fields or columns)
