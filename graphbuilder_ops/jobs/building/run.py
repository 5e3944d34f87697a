"""A run: a spec, its files and its time, frozen before any stage starts."""

import os
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_engine.version import code_digest, digest
from graphbuilder_ops.exports.formats import spec_exports
from graphbuilder_ops.registry import added_reader
from graphbuilder_ops.sources.arrival import EPOCH, on_date, require_arrived
from graphbuilder_ops.sources.infer.edge_list import completed
from graphbuilder_ops.sources.listing import list_inputs, listing_digest
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.spec.model import FUNCTIONS, STAGES, Origin, Spec
from graphbuilder_ops.store.entries import is_ahead, is_sealed, sealed
from graphbuilder_ops.store.erasures import erasure_files
from graphbuilder_ops.store.leases import WORK
from graphbuilder_ops.store.manifest import InputFile, Record

_EXTRACTION_CODE = ("graphbuilder_ops.sources", "graphbuilder_ops.stages.extract")
Moment = datetime | date | str | None


class _Frozen(Record):
    id: str
    root: str
    spec: dict[str, Any]
    origin: Origin
    as_of: datetime
    dated: bool
    inputs: dict[str, list[InputFile]]
    stated_digest: str = ""


@dataclass(frozen=True)
class Run:
    root: Location
    spec: Spec
    as_of: datetime
    dated: bool
    """Whether `as_of` was given."""
    inputs: dict[str, list[InputFile]]
    id: str = field(default_factory=unique_name)
    sample: dict[str, int] | None = None
    stated_digest: str = ""
    """Of the spec before its input completed it."""

    @classmethod
    def freeze(cls, spec: Spec, out: str | os.PathLike[str] | None = None, as_of: Moment = None) -> "Run":
        root = Location(resolve(out) if out else spec.graph_uri())
        if root.is_local and root.info().is_file:
            raise GraphBuilderError(f"{root} is a file, but a graph needs a folder. Choose another `out`.")
        spec_exports(spec)
        moment = _moment(as_of)
        if is_ahead(moment):
            raise GraphBuilderError(
                f"The date {moment:%Y-%m-%d} is over a day ahead: today is {datetime.now(UTC):%Y-%m-%d} in UTC. "
                "Give the date that the input is from."
            )
        require_arrived(dated := on_date(spec, moment))
        whole, inputs = completed(spec, list_inputs(dated, root), dated)
        return cls(root, whole, moment, as_of is not None, inputs, stated_digest=_shaping_digest(spec))

    @property
    def file(self) -> Location:
        return self.root / WORK / f"run-{self.id}" / "run.json"

    def save(self) -> str:
        """Store the run, so that each stage can be another process's task, and give its URI."""
        own = {"id": self.id, "as_of": self.as_of, "dated": self.dated, "inputs": self.inputs}
        own["stated_digest"] = self.stated_digest
        frozen = _Frozen(root=self.root.uri, spec=self.spec.as_json(), origin=self.spec.origin, **own)
        self.file.write(sealed(frozen, indent=None))
        return self.file.uri

    @classmethod
    def load(cls, uri: str) -> "Run":
        if not Location(uri).exists() or not is_sealed(data := Location(uri).read()):
            raise GraphBuilderError(f"The run {uri} is gone or damaged. Run its first task again.")
        frozen = _Frozen.model_validate_json(data)
        spec = load_spec(frozen.spec).coming_from(frozen.origin)
        stated = frozen.stated_digest
        return cls(Location(frozen.root), spec, frozen.as_of, frozen.dated, frozen.inputs, frozen.id, None, stated)

    @property
    def dated_spec(self) -> Spec:
        """What the stages see: the spec with `as_of` filled in."""
        return on_date(self.spec, self.as_of)

    @cached_property
    def erasures(self) -> list[str]:
        """Their records' names, as they were when first asked for."""
        return [file.name for file in erasure_files(self.root)]

    @cached_property
    def _inputs_digest(self) -> str:
        return listing_digest(self.inputs)

    @cached_property
    def extraction_settings(self) -> str:
        """A digest of what a file's rows depend on beside the file: the code, and the spec but for its paths."""
        spec, data = self.spec, self.spec.as_json()
        sources = {name: source | dict.fromkeys(("path", "wait_for")) for name, source in data["sources"].items()}
        added = filter(None, (added_reader(source.format) for source in spec.sources.values()))
        return digest(
            [
                [sources, *(data.get(section) for section in ("as", "vertices", "edges", "window"))],
                [spec.transform.dangling, [step.edges for step in spec.tabulate], repr(spec.transform.pairs())],
                [code_digest(*_EXTRACTION_CODE, *added), self.root.uri],
            ]
        )

    def key(self, stage: str) -> str:
        """What a stage's output depends on: the code, the inputs, the settings up to it, and a window's time."""
        return digest([self._settings(stage), self.spec.window and self.as_of.isoformat()])

    @property
    def build_digest(self) -> str:
        """Of what the snapshot depends on, but for a window's time: its manifest says for how long that holds."""
        return digest(self._settings("serialize"))

    def _settings(self, stage: str) -> list[Any]:
        """A source without a version, or users' code with whatever it imports, ties the output to this one run."""
        spec, data = self.spec, self.spec.as_json()
        unversioned = any(not source.is_versioned for source in spec.used_sources().values())
        dated = [[source.where, source.select] for source in self.dated_spec.used_sources().values()]
        settings = {
            "extract": [
                self.erasures,
                [self.extraction_settings, self._inputs_digest, dated, unversioned and self.id],
                [spec.gates.max_rejected, spec.gates.max_created, spec.incremental.extract],
            ],
            "tabulate": [
                data.get("tabulate"),
                spec.tabulate and repr(spec.transform.resolve),  # which then runs first
                any(step.function not in FUNCTIONS for step in spec.tabulate) and self.id,
                code_digest("graphbuilder_ops.stages"),
            ],
            "transform": [
                self.dated_spec.as_json().get("transform"),
                repr([spec.gates.properties, spec.gates.degrees]),
            ],
            "compress": None,
            "partition": [spec.partition.model_dump(), spec.seed, spec.incremental.model_dump()],
            "serialize": spec.name,
        }
        return [settings[name] for name in STAGES[: STAGES.index(stage) + 1]]

    def spec_digest(self) -> str:
        """Of the parts of the spec that shape the graph."""
        return self.stated_digest or _shaping_digest(self.spec)

    @property
    def as_of_micros(self) -> int:
        return micros(self.as_of)


def micros(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def _shaping_digest(spec: Spec) -> str:
    data = spec.as_json()
    shaping = [data.get(name) for name in ("as", "sources", "vertices", "edges", "tabulate", "transform")]
    return digest([*shaping, *filter(None, [data.get("window")])])


def _moment(given: Moment) -> datetime:
    try:
        moment = datetime.now(UTC) if given is None else datetime.fromisoformat(str(given))
    except ValueError:
        raise GraphBuilderError(f"{given!r} is not a date. Write it like 2025-03-31 or 2025-03-31T06:00Z.") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
