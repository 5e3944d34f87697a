"""YAML to plain data, with the line of every key.

Scalars stay text, and the models convert them: YAML's own guesses would turn the column `no` into False
and the key `007` into 7.
"""

import itertools
from typing import Any

import yaml

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.base import KeyPath

MAX_VALUES = 100_000
MAX_DEPTH = 20
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse_yaml(text: str | bytes, file: str) -> tuple[Any, dict[str, int]]:
    """The data, and the line of each dotted key."""
    lines: dict[str, int] = {}
    values = itertools.count()

    def convert(node: yaml.Node, path: KeyPath) -> Any:
        if next(values) > MAX_VALUES or len(path) > MAX_DEPTH:
            raise GraphBuilderError(f"{file}: a spec may hold {MAX_VALUES:,} values, nested {MAX_DEPTH} deep.")
        if isinstance(node, yaml.ScalarNode):
            in_list = bool(path) and isinstance(path[-1], int)
            return None if node.tag.endswith(":null") and not in_list else node.value
        if isinstance(node, yaml.SequenceNode):
            return [place(item, item, (*path, index)) for index, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            line = f"{file}, line {key.start_mark.line + 1}"
            if key.tag.endswith(":merge"):
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode) or base is node:
                        raise GraphBuilderError(f"{line}: `<<` takes another mapping.")
                    inherited = convert(base, path) | inherited
            elif not isinstance(key, yaml.ScalarNode):
                raise GraphBuilderError(f"{line}: a key must be plain text. Put text with braces in quotes.")
            elif key.value in own:
                raise GraphBuilderError(f"{line}: {key.value!r} is given twice. Remove or rename one.")
            else:
                own[key.value] = place(key, value, (*path, key.value))
        return inherited | own

    def place(start: yaml.Node, node: yaml.Node, path: KeyPath) -> Any:
        lines[".".join(map(str, path))] = start.start_mark.line + 1
        return convert(node, path)

    try:
        depth = 0
        for event in yaml.parse(text, Loader=_Loader):  # composing recurses, so measure first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise GraphBuilderError(f"{file}: a spec may be nested at most {MAX_DEPTH} deep.")
        root = yaml.compose(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise GraphBuilderError(
            f"{file}{line}: this is not valid YAML: {error.problem}. Indent with spaces, and put values that "
            'start with or hold one of @ % * | > , : # [ { in "quotes".'
        ) from None
    except yaml.YAMLError:
        raise GraphBuilderError(f"{file}: this is not YAML text. Save the spec as UTF-8.") from None
    return (convert(root, ()) if root else None), lines
