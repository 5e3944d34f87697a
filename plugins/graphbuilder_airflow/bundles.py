"""Specs in DAG bundles that Airflow fetches, such as from Git. Each commit is checked out into a folder of its own."""

import tempfile
from pathlib import Path

from airflow.sdk import conf

from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.load import Overrides, SpecLike, load_spec
from graphbuilder_ops.spec.model import Spec


def load_deployed(spec: SpecLike, overrides: Overrides = (), out: str | None = None) -> Spec:
    """As `load_spec`, but it refuses to write to a place that would move, and be deleted, with the checkout.

    `out` is what the caller writes to in place of the spec's.
    """
    checked = load_spec(spec, overrides)
    if not Path(checked.origin.folder).resolve().is_relative_to(_checkouts().resolve()):
        return checked
    places: dict[KeyPath, str | None] = {("out",): None if out else checked.out}
    places |= {("export", index, "out"): entry.out for index, entry in enumerate(checked.export)}
    places |= {("load", index, "into"): entry.into for index, entry in enumerate(checked.load)}
    for path, place in places.items():
        plain = (place or "").removeprefix("ladybug://").removeprefix("file://")
        if plain and "://" not in plain and not plain.startswith(("/", "~")):
            raise checked.error(
                path,
                f"{place!r} is relative to this spec, whose DAG bundle gets a new folder with each version. "
                f"Give an absolute path{'' if path[0] == 'load' else ' or an s3:// URI'}.",
            )
    return checked


def _checkouts() -> Path:
    stated = conf.get("dag_processor", "dag_bundle_storage_path", fallback=None)
    return Path(stated) if stated else Path(tempfile.gettempdir(), "airflow", "dag_bundles")
