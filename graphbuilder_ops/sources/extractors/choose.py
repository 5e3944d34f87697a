"""From a source's `extract` setting to its extractor."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.registry import EXTRACTORS
from graphbuilder_ops.sources.extractors.base import Extractor
from graphbuilder_ops.sources.extractors.own import Own
from graphbuilder_ops.sources.opening import OpenSource
from graphbuilder_ops.sources.tables.jsonl import WHOLE_LINE, JsonLinesInput
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.user_code import UserFunction


def choose_extractor(spec: Spec, records: OpenSource) -> Extractor:
    """It also marks the columns that the extractor reads."""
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
    if (name := source.extract or "") in EXTRACTORS.own:
        return EXTRACTORS.load(name)(records, resolve(source.folder or ".", spec_folder))
    function = UserFunction.find(name if ":" in name or "." in name else EXTRACTORS.locate(name), spec_folder)
    as_objects = all(isinstance(input, JsonLinesInput) for input in records.inputs)
    if as_objects and not getattr(function.function, "vectorized", False):
        columns = [WHOLE_LINE, *source.types, *source.select]
    return Own(function, source.fields or columns)
