"""The `graphbuilder` command: arguments in, text out."""

import gc
import os
import signal
import sys

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.progress import progress_display


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage; collecting them costs a fifth of the start-up
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would look through every installed package for them
    from graphbuilder_ops.cli.commands import app
    from graphbuilder_ops.cli.progress import display
    from graphbuilder_ops.cli.text import printable

    progress_display.set(display)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="graphbuilder")
    except (GraphBuilderError, OSError, MemoryError) as error:
        if os.environ.get("GRAPHBUILDER_DEBUG"):
            raise
        message = "out of memory. Try a smaller tasks.size." if isinstance(error, MemoryError) else str(error)
        sys.exit(f"Error: {printable(message)}")
    finally:
        gc.freeze()  # nor at exit
