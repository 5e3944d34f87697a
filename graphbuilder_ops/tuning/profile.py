"""The profile: for each kind of engine, the settings that tuning has confirmed."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from pathlib import PurePath

from pydantic import RootModel, ValidationError

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.model import Origin, Spec
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store.manifest import Record

_MAX_BYTES = 1 << 20
_REMEDY = "Delete the file, or set tasks.profile to another place or to `none`."


class ProfileEntry(Record):
    settings: dict[str, str]
    seconds: float
    default_seconds: float
    sample: int | None = None
    tuned: date


Profile = RootModel[dict[str, ProfileEntry]]


def profile_of(spec: Spec) -> Location | None:
    """Its name ends in neither .yaml nor .json, so no folder of specs and no source's pattern takes it in."""
    if stated := spec.tasks.profile:
        return None if stated == "none" else Location(resolve(stated, spec.origin.folder))
    if spec.origin.file == Origin().file:
        return None
    return Location(spec.origin.folder) / f"{PurePath(spec.origin.file).stem}.profile"


def read_profile(file: Location) -> dict[str, ProfileEntry]:
    if not file.exists():
        return {}
    try:
        if (info := file.info()).is_file and info.size <= _MAX_BYTES:
            return Profile.model_validate_json(file.read()).root
    except ValidationError:
        pass
    raise GraphBuilderError(f"{file} is not a profile that `graphbuilder tune` wrote. {_REMEDY}")


def set_entry(file: Location, kind: str, entry: ProfileEntry | None) -> None:
    """Replace or remove one engine's entry."""
    entries = {name: value for name, value in (read_profile(file) | {kind: entry}).items() if value}
    if entries:
        replace_file(file, Profile(entries).model_dump_json(indent=1, exclude_none=True).encode() + b"\n")
    else:
        file.delete()


def replace_file(file: Location, data: bytes) -> None:
    """A reader, or a run after a kill, finds the old content or the new."""
    draft = file.parent / f".{unique_name()}" if file.is_local else file
    draft.write(data)
    if draft != file:
        draft.move_to(file)


def with_profile(spec: Spec, kind: Callable[[], str | None], pinned: Iterable[str] = ()) -> Spec:
    """The spec with the settings that were tuned for this kind of engine, but for those that it states itself."""
    file = profile_of(spec)
    if not (file and (entries := read_profile(file)) and (entry := entries.get(kind() or ""))):
        return spec
    try:
        return with_settings(spec, {key: value for key, value in entry.settings.items() if key not in pinned})
    except GraphBuilderError as error:
        raise GraphBuilderError(f"{file}: {error}\n{_REMEDY}") from None


def with_settings(spec: Spec, settings: Mapping[str, str]) -> Spec:
    """Keys are `tasks.NAME` or Spark's. What the spec states stays."""
    stated = spec.tasks.model_dump(exclude_unset=True)
    own = {key.removeprefix("tasks."): value for key, value in settings.items() if key.startswith("tasks.")}
    spark = {key: value for key, value in settings.items() if not key.startswith("tasks.")} | spec.tasks.spark
    tasks = validated(Tasks, own | stated | ({"spark": spark} if spark else {}), "tasks")
    return spec.model_copy(update={"tasks": tasks})


def stated_settings(spec: Spec) -> dict[str, str]:
    own = spec.tasks.model_dump(exclude_unset=True, exclude={"spark", "profile"})
    return {f"tasks.{name}": str(value) for name, value in own.items()} | spec.tasks.spark
