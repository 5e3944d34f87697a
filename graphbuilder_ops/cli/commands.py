"""The commands by name. Each is imported when it is used, and imports its job when it runs, for a quick start."""

import pkgutil
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.lazy_pandas import defer_pandas
from graphbuilder_ops.registry import ANALYSES

_MODULES = {
    "building": ("init", "check", "build", "schema"),
    "nightly": ("run",),
    "erasing": ("erase",),
    "demo": ("demo",),
    "partition": ("partition",),
    "history": ("show", "verify", "history", "diff", "rollback", "repair", "gc"),
    "handoff": ("export", "load", "applied"),
    "results": ("similar", "report"),
    "exploring": ("vertex", "sql", "explore"),
    "why": ("why",),
    "tuning": ("tune",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
_ANALYSING = "Analyse it"
_SECTIONS = {
    "Build a graph": ("demo", "init", "check", "build", "run", "schema"),
    "Look inside it": ("show", "vertex", "why", "sql", "similar", "explore", "report"),
    _ANALYSING: (),  # the other commands: every analysis, also those of other packages
    "Hand it over": ("export", "load", "applied"),
    "Look after it": ("history", "diff", "verify", "rollback", "repair", "erase", "gc", "partition", "tune"),
}
_PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}


class _Commands(dict[str, Any]):
    def get(self, name: str, default: Any = None) -> Any:
        if name not in _HOMES and name not in ANALYSES:
            return default
        single = typer.Typer(**_PLAIN)
        single.command(name)(_function(name))
        return typer.main.get_command(single)

    def keys(self) -> Any:
        return dict.fromkeys([*_HOMES, *ANALYSES.names()]).keys()


def _function(name: str) -> Callable[..., None]:
    if name in _HOMES:
        return pkgutil.resolve_name(f"{__package__}.{_HOMES[name]}:{name}")
    from graphbuilder_ops.cli.results import analysis_command

    try:
        return analysis_command(name)
    except GraphBuilderError as error:  # a broken package must not take `--help` away
        failure = error

    def broken(arguments: Annotated[list[str] | None, typer.Argument(hidden=True)] = None) -> None:
        """This analysis cannot be imported. Run it to see why."""
        raise failure

    return broken


class _Group(TyperGroup):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.commands = _Commands()

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands.keys())

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        names = self.list_commands(ctx)
        others = [name for name in names if not any(name in section for section in _SECTIONS.values())]
        for title, section in (_SECTIONS | {_ANALYSING: others}).items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(max(map(len, names))), self._summary(name)) for name in section])

    def _summary(self, name: str) -> str:
        """The first sentence of a command's help."""
        return re.split(r"(?<=\.) ", " ".join((getattr(self.commands.get(name), "help", None) or "").split()))[0]


app = typer.Typer(cls=_Group, no_args_is_help=True, **_PLAIN)


@app.callback(invoke_without_command=True)
def graphbuilder(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Turn raw data into clean, compressed, partitioned graphs."""
    if version:
        text.say(RELEASE)
        raise typer.Exit
    defer_pandas()
