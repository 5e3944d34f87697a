"""How a task fails: with the cause first, a remedy that works in Airflow, and a retry only where one may help."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

from graphbuilder_airflow.form import OTHER_SETTINGS, FormError, is_settable
from graphbuilder_engine.errors import GraphBuilderError, is_worth_retrying

_SET_OPTION = re.compile(r"""--set (?:'(?P<quoted>[^'=]+=[^']*)'|(?P<bare>[^\s=']+=\S*[^\s.,]))""")
_OTHER_OPTIONS = {
    r"^--set(?=:)": "This run's settings",
    r"Give --out GRAPH, or add": "Add",
    r"Give --scratch, or add": "Add",
    r" (To build from data files|For a data file), add --as edges\.": "",
    r"with --as edges:": "with `as: edges`,",
    r"with --as ([\w-]+)": r"with `as: \1`",
    r"[Uu]se --engine spark": "Give the task a `spark_conn_id`",
    r"use --engine embedded": "remove the task's `spark_conn_id`",
    r"(?<=with )--(edges|time|model)\b|(?<=other )--(edges)\b": r"`\1\2` in the spec",
    r"Set NEO4J_USERNAME and NEO4J_PASSWORD\.": "Check the login and the password of the load's `connection`.",
}


def in_airflows_terms(message: str, has_form: bool = False) -> str:
    """Jobs word their remedies for the command line."""

    def setting(option: re.Match[str]) -> str:
        key, _, value = (option["quoted"] or option["bare"]).partition("=")
        if has_form and is_settable(key):
            return f'`{key}={value}` under "{OTHER_SETTINGS}" when you trigger the DAG'
        return f"`{key}: {value}` in the spec"

    message = _SET_OPTION.sub(setting, message)
    for option, words in _OTHER_OPTIONS.items():
        message = re.sub(option, words, message, flags=re.MULTILINE)
    return message


@contextmanager
def explained_failure(log: Any, has_form: bool = False, always_retries: bool = False) -> Iterator[None]:
    try:
        yield
    except AirflowNotFoundException as error:  # also what Airflow raises while a secrets backend is away
        cause, is_transient = f"{error}. Add it under Admin > Connections, or mend its name.", True
    except (GraphBuilderError, OSError) as error:
        cause = in_airflows_terms(str(error), has_form)
        is_transient = is_worth_retrying(error) or always_retries
        if isinstance(error, FormError):
            cause, is_transient = f"{cause}\nNothing was done. Trigger a new run with other values.", False
        elif not is_transient:
            cause += "\nA retry would fail in the same way. Once the cause is mended, clear this task."
    else:
        return
    for line in cause.splitlines():
        log.error("%s", line)
    raise (AirflowException if is_transient else AirflowFailException)(cause) from None
