"""Arguments that commands share."""

from typing import Annotated

import typer

GraphArgument = Annotated[str, typer.Argument(help="A graph's folder or s3:// URI; add @ID for an older snapshot.")]
EngineOption = Annotated[str, typer.Option(help="embedded, spark or sc://HOST:PORT.")]
_KINDS = "edges, wiki-links, wiki-words, web-links, doc-words, noun-context, or FILE.py:FUNCTION."
Inputs = Annotated[list[str], typer.Argument(metavar="SPEC | PATH...", help="A spec; or with --as, data files.")]
Kind = Annotated[str | None, typer.Option("--as", metavar="KIND", help=_KINDS)]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the spec.")]
Date = Annotated[str | None, typer.Option(help="The time that the run is as of. Now by default.")]


AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]
