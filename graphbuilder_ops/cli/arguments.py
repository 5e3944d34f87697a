"""Arguments that commands share."""

from typing import Annotated

import typer

GraphArgument = Annotated[str, typer.Argument(help="A graph's folder or s3:// URI; add @ID for an older snapshot.")]
EngineOption = Annotated[str, typer.Option(help="embedded, spark or sc://HOST:PORT.")]
