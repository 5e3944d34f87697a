"""The tune job: finds the settings under which a build, or any spark-submit command, runs fastest."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphbuilder_engine.base import usable_cores
from graphbuilder_engine.choose import engine_kind
from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_engine.version import code_version, digest
from graphbuilder_ops.jobs.building.run import Moment, Run
from graphbuilder_ops.jobs.tuning.trial import BuildJob, Submitter, is_on_this_machine
from graphbuilder_ops.sources.listing import listing_digest
from graphbuilder_ops.spec.load import Overrides, SpecLike, load_spec, validated
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.scheduling import TuningBudget
from graphbuilder_ops.store.leases import WORK, lease
from graphbuilder_ops.tuning.profile import profile_of, stated_settings, with_settings

if TYPE_CHECKING:
    from graphbuilder_ops.tuning.journal import Journal
    from graphbuilder_ops.tuning.outcome import Tuned
    from graphbuilder_ops.tuning.study import TunedJob

_SECRET = re.compile(r"secret|password|token|credential|access[._]?key|account[._]?key", re.IGNORECASE)


class _Search(NamedTuple):
    job: "TunedJob"
    kind: str
    digest: str
    profile: Location
    stated: Sequence[str] = ()


def tune(
    subject: SpecLike | list[str],
    engine: str | Submitter = "embedded",
    *,
    trials: int | None = None,
    minutes: float | None = None,
    sample: int | None = None,
    overrides: Overrides = (),
    as_of: Moment = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    keep: Sequence[str] = (),
    profile: str | os.PathLike[str] | None = None,
    scratch: str | os.PathLike[str] | None = None,
    repeatable: bool = False,
    fresh: bool = False,
    seed: int = 0,
    on_run: Callable[["Journal"], None] = lambda journal: None,
) -> "Tuned":
    """Search for the fastest settings, and keep them in a profile if they really beat the defaults.

    `subject` is a spec, or the words of a spark-submit command as a list. The other arguments are the options of
    `graphbuilder tune`. The same call again goes on where the search stopped. `on_run` is called after every run.
    """
    budget = validated(TuningBudget, {"trials": trials, "minutes": minutes, "sample": sample}, "tune")
    values = {
        key: [str(value).lower() if isinstance(value, bool) else str(value) for value in own]
        for key, own in (vary or {}).items()
    }
    for module in ("psutil", "pymoo", "sklearn"):
        import_extra(module, "tune")
    from graphbuilder_ops.tuning.outcome import run_study

    with ExitStack() as cleanup:
        if isinstance(subject, list):
            if sample or overrides or as_of or engine not in ("embedded", "spark"):
                raise GraphBuilderError(
                    "--sample, --set, --date and --engine are for a spec. Change the command instead."
                )
            _check_varied(values, None)
            chosen = _command(list(map(str, subject)), profile, scratch, repeatable, cleanup)
        else:
            spec = load_spec(subject, overrides)
            _check_varied(values, spec)
            chosen = _build(spec, engine, sample, as_of, profile, scratch, cleanup)
        return run_study(
            chosen.job,
            digest([chosen.digest, values, sorted(keep)]),
            chosen.profile,
            chosen.kind,
            budget,
            vary=values,
            keep=[*keep, *chosen.stated],
            fresh=fresh,
            seed=abs(seed),
            on_run=on_run,
        )


def _build(
    spec: Spec, engine: Any, sample: int | None, as_of: Moment, profile: Any, scratch: Any, cleanup: ExitStack
) -> _Search:
    if not (file := Location(resolve(profile)) if profile else profile_of(spec)):
        raise spec.error(("tasks", "profile"), "what tuning finds has nowhere to go. Set this to a file's path.")
    if any(source.frame is not None for source in spec.used_sources().values()):
        raise GraphBuilderError("Each trial is a process of its own, and cannot see a frame. Save it as Parquet first.")
    if not isinstance(engine, str | Submitter) or (engine == "spark" and "PYSPARK_GATEWAY_PORT" in os.environ):
        raise GraphBuilderError(
            "Each trial starts a Spark driver of its own, so tuning cannot run inside one. Run it in plain Python, "
            "and name the cluster in SPARK_CONF_DIR or PYSPARK_SUBMIT_ARGS."
        )
    kind = engine.kind if isinstance(engine, Submitter) else engine_kind(engine) or ""
    if not (scratch or spec.out or is_on_this_machine(kind)):
        raise spec.error((), "trials need a folder that the workers share. Give --scratch, or add `out` to the spec.")
    run = Run.freeze(spec, None if spec.out else cleanup.enter_context(_temporary()).uri, as_of)
    window_end = run.as_of.isoformat() if spec.window and run.dated else None
    settings = spec.model_dump(mode="json", include={"partition", "seed", "incremental", "tasks"})
    subject = digest(
        [run.spec_digest(), settings, listing_digest(run.inputs), window_end, sample, kind, code_version()]
    )
    folder = cleanup.enter_context(_scratch(Location(resolve(scratch)) if scratch else run.root, [file.uri, kind]))
    return _Search(BuildJob(run, engine, kind, folder, sample), kind, subject, file, list(stated_settings(spec)))


def _command(words: list[str], profile: Any, scratch: Any, repeatable: bool, cleanup: ExitStack) -> _Search:
    from graphbuilder_ops.tuning.submit import SubmitJob

    search = [words, resolve("."), usable_cores()]
    place = Location(resolve(scratch)) if scratch else cleanup.enter_context(_temporary())
    job = SubmitJob.parse(words, cleanup.enter_context(_scratch(place, search)), str(scratch or ""), repeatable)
    code = Path(job.application[0])
    subject = digest([search, code.is_file() and code.stat().st_mtime_ns])
    return _Search(job, "spark-submit", subject, Location(resolve(profile or f"{job.name}.profile")))


def _check_varied(values: Mapping[str, list[str]], spec: Spec | None) -> None:
    """So that a mistake costs no trial."""
    for key, own in values.items():
        if _SECRET.search(" ".join([key, *own])):
            raise GraphBuilderError(f"{key} may hold a secret, and a profile must not. It cannot be varied.")
        if not spec and not key.startswith("spark."):
            raise GraphBuilderError(f"{key} is not a setting of Spark's, whose names start with `spark.`.")
        if spec and key in stated_settings(spec):
            raise GraphBuilderError(f"The spec states {key}, and builds would keep that. Remove it there to vary it.")
        if spec:
            for value in own:
                with_settings(spec, {key: value})


@contextmanager
def _temporary() -> Iterator[Location]:
    with tempfile.TemporaryDirectory(prefix="graphbuilder-") as folder:
        yield Location(folder)


@contextmanager
def _scratch(root: Location, search: Any) -> Iterator[Location]:
    """Named after the search, so that its next run removes what a killed one left."""
    folder = root / WORK / f"run-{digest(search)}"
    made = [Path(place.path) for place in (folder.parent, root) if place.is_local and not place.exists()]
    try:
        with lease(root):
            folder.delete()
            yield folder
    finally:
        folder.delete()
        with suppress(OSError):  # a build has begun to use them
            for path in made:
                path.rmdir()
