"""A command's options, from the model of its settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from graphbuilder_ops.spec.base import Option, call_settings
from graphbuilder_ops.spec.tasks import BYTES

Command = Callable[..., None]


def with_options(model: type[BaseModel], show_defaults: bool = True) -> Callable[[Command], Command]:
    """Give a command that takes **settings an option for each of the model's. One that is not given is None."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        added = [_option(name, field, show_defaults) for name, field in call_settings(model).items()]
        keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in [own[0], *added, *own[1:]]]
        command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
        return command

    return decorate


def _option(name: str, field: FieldInfo, show_default: bool) -> inspect.Parameter:
    spelling = next((mark for mark in field.metadata if isinstance(mark, Option)), Option())
    (kind, choices), flag = _plain_type(field.annotation), name.replace("_", "-")
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    hints = [field.description, f"One of: {', '.join(map(str, choices))}." * bool(choices)]
    if BYTES in field.metadata:
        kind = str
    elif spelling.count:
        kind = tuple[get_args(kind) * spelling.count]  # type: ignore[misc]
    elif get_origin(kind) is list:
        hints.append("Repeat it for several.")
    if show_default and default not in (None, []) and default is not False:
        shown = "yes" if default is True else " ".join(map(str, default)) if isinstance(default, list) else default
        hints.append(f"[default: {shown}]")
    flags = spelling.flags or f"--{flag}" + f"/--no-{flag}" * (kind is bool and default is not False)
    option = typer.Option(
        flags,
        metavar=spelling.metavar or ("VALUE" if get_origin(kind) is list or choices else None),
        help=" ".join(filter(None, hints)),
        show_default=False,
    )
    annotation, unset = (kind, inspect.Parameter.empty) if field.is_required() else (kind | None, None)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=unset, annotation=Annotated[annotation, option]
    )


def _plain_type(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """What the command line parses, and the choices if there are any. The model checks the rest."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(arguments[0]), arguments
    if origin is list:
        item, choices = _plain_type(arguments[0])
        return list[item], choices  # type: ignore[valid-type]
    if origin:  # Annotated, or a union with None
        return _plain_type(arguments[0])
    return annotation if annotation in (bool, int, float) else str, ()
