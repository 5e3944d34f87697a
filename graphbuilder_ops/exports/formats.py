"""The formats by name."""

from typing import TYPE_CHECKING, Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.registry import EXPORT_FORMATS
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.model import Spec

if TYPE_CHECKING:
    from graphbuilder_ops.exports.base import Format


def choose_format(name: str, options: dict[str, Any]) -> "Format":
    return validated(EXPORT_FORMATS.load(name), options, f"the {name} format")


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
