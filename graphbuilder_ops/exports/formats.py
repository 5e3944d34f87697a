"""The formats by name."""

import pkgutil
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.model import Origin, Spec

if TYPE_CHECKING:
    from graphbuilder_ops.exports.base import Format

FORMATS = {
    "json": "graphbuilder_ops.exports.json_lines:JsonLines",
    "ladybug": "graphbuilder_ops.exports.ladybug:Ladybug",
}


def choose_format(name: str, options: dict[str, Any]) -> "Format":
    if name not in FORMATS:
        raise GraphBuilderError(f"there is no export format {name!r}. {suggest(name, FORMATS)}")
    try:
        return pkgutil.resolve_name(FORMATS[name]).model_validate(options)
    except ValidationError as error:
        raise GraphBuilderError(explain(error, Origin(file=f"the {name} format"))) from None


def spec_exports(spec: Spec) -> list["Format"]:
    formats = []
    for index, settings in enumerate(spec.export):
        try:
            if any((other.to, other.out) == (settings.to, settings.out) for other in spec.export[:index]):
                raise GraphBuilderError(f"{settings.to} is exported twice to one place. Give one an `out`.")
            formats.append(choose_format(settings.to, settings.model_extra or {}))
        except GraphBuilderError as error:
            raise spec.error(("export", index), str(error)) from None
    return formats
