"""Errors that the user can mend. Interfaces show their message and no traceback."""

import difflib
import errno
import importlib
import re
import sys
from collections.abc import Iterable
from types import ModuleType

_PASSWORDS = re.compile(
    r"""(?P<login>://[^\s:/'"]*:)(?!\d+/)\S*(?=@)|(?P<option>\b(?:password|pwd|token)=)[^&;\s]*[^&;\s'"]""",
    re.IGNORECASE,
)


class GraphBuilderError(Exception):
    """Says what is wrong, where, and what to do about it. It hides the password of any URI that it quotes."""

    is_transient = False
    """Whether a retry may succeed with the same input. It is set at once, as a worker's error loses its cause."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(without_passwords(text) if isinstance(text, str) else text for text in arguments))
        self.is_transient = self.is_transient or _is_outage(sys.exception())


class TransientError(GraphBuilderError):
    """A machine or a service failed, and the input may be fine."""

    is_transient = True


def is_worth_retrying(error: GraphBuilderError | OSError) -> bool:
    """A store's failure may pass, unless a file stands where a folder belongs, or the reverse."""
    if isinstance(error, GraphBuilderError):
        return error.is_transient
    return not isinstance(error, NotADirectoryError | IsADirectoryError)


def _is_outage(error: BaseException | None) -> bool:
    """Libraries raise OSError for damaged data too, but then with no errno. OperationalError is any database's."""
    if error is None or isinstance(error, GraphBuilderError):
        return bool(error and error.is_transient)
    return (
        isinstance(error, ConnectionError | TimeoutError | MemoryError)
        or getattr(error, "errno", None) not in (None, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EINVAL)
        or type(error).__name__ == "OperationalError"
        or bool(re.search("AWS Error|S3 error", str(error)))
        or _is_outage(error.__context__)
    )


def without_passwords(text: str) -> str:
    return _PASSWORDS.sub(r"\g<login>\g<option>***", text)


def shortened(text: str, most: int = 500) -> str:
    """By default, only what is too long to be a key that someone would paste into a command."""
    return text if len(text) <= most else f"{text[: most - 3]}..."


def suggest(name: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name: its nearest match, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    if not by_folded:
        return "There is none to choose from."
    shown = [choice[:60] for choice in by_folded.values()]
    return f"Use one of: {', '.join(shown[:30])}{', ...' if len(shown) > 30 else '.'}"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise GraphBuilderError(
            f"{error.name} is not installed. In GraphBuilder's folder, run: uv sync --extra {extra} "
            f'(or: pip install ".[{extra}]")'
        ) from None
