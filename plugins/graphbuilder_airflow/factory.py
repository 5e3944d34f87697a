"""From specs to DAGs."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, AssetAny, AssetOrTimeSchedule, BaseOperator, Context, CronTriggerTimetable, literal
from airflow.sdk.exceptions import AirflowFailException

from graphbuilder_airflow import operators
from graphbuilder_airflow.assets import BROKEN_TAG, graph_asset, inputs_asset, result_asset
from graphbuilder_airflow.bundles import load_deployed
from graphbuilder_airflow.claims import Claimant, losers
from graphbuilder_airflow.failures import in_airflows_terms
from graphbuilder_airflow.form import trigger_form, tuning_form
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.jobs.nightly.plan import Step, plan
from graphbuilder_ops.jobs.nightly.schedules import checked_schedule, is_schedule
from graphbuilder_ops.spec.load import MAX_SPEC_BYTES
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.yaml_text import parse_yaml

_DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=1)}
_TAG = "graphbuilder"
_DAG_ID = re.compile(r"(?!.*\.\.)[\w.-]{1,250}")
_Schedule = str | list[Asset] | AssetAny | AssetOrTimeSchedule | None
_MIDDLE_STAGES = (
    operators.TabulateOperator,
    operators.TransformOperator,
    operators.CompressOperator,
    operators.PartitionOperator,
)


def spec_dags(path: str | os.PathLike[str], default_args: Mapping[str, Any] | None = None) -> dict[str, DAG]:
    """The DAGs of a spec, or of each spec in a folder, by id. A spec's `airflow` section overrides `default_args`."""
    given = Path(resolve(path))
    files = (
        sorted(file for file in given.iterdir() if re.fullmatch(r"[^.].*\.ya?ml", file.name))
        if given.is_dir()
        else [given]
    )
    arguments = {**_DEFAULT_ARGS, **(default_args or {})}
    own: dict[Path, list[DAG]] = {}
    claimants: list[Claimant] = []
    broken: dict[Path, Exception] = {}
    for file in files:
        try:
            of_spec = _SpecDags(file, load_deployed(file), arguments)
            own[file] = of_spec.all()
            claimants.append(of_spec.claimant(own[file]))
        except Exception as error:  # whatever it is, it must not take the other specs' DAGs away
            broken[file] = error
    claimants += [claimant for file in broken if (claimant := _broken_claimant(file, claimants))]
    broken = {**losers(claimants), **broken}
    dags = {dag.dag_id: dag for file in own if file not in broken for dag in own[file]}
    for file, problem in broken.items():
        dag = _broken_dag(file, problem, dags, arguments)
        dags[dag.dag_id] = dag
    return dags


@dataclass
class _SpecDags:
    file: Path
    spec: Spec
    default_args: dict[str, Any]

    def __post_init__(self) -> None:
        settings = self.spec.airflow.model_dump(include={"spark_conn_id", "aws_conn_id", "retries"}, exclude_none=True)
        self.default_args = self.default_args | settings
        if conf := self.spec.airflow.spark_conf:
            self.default_args["spark_conf"] = _verbatim({**self.default_args.get("spark_conf", {}), **conf})
        self.asset = graph_asset(self.spec, self.default_args.get("aws_conn_id"))
        self.path = _verbatim(str(self.file))

    def all(self) -> list[DAG]:
        return [self._build(), *self._watch(), *map(self._follower, plan(self.spec)), *self._tuning()]

    def claimant(self, dags: list[DAG]) -> Claimant:
        spec, dag_ids = self.spec, [dag.dag_id for dag in dags]
        exports = [(step.kind, out) for step in plan(spec) if (out := step.settings.get("out"))]
        return Claimant(self.file, spec.name, spec.graph_uri(), self.default_args.get("aws_conn_id"), dag_ids, exports)

    def _build(self) -> DAG:
        spec, settings = self.spec, self.spec.airflow
        publishing: dict[str, Any] = {"outlets": [self.asset], "skip_unchanged": True}
        schedule: _Schedule = checked_schedule(spec, (), spec.schedule)
        if settings.watch_minutes:
            timed = isinstance(schedule, str) and schedule != "@once" and CronTriggerTimetable(schedule, timezone="UTC")
            schedule = (
                AssetOrTimeSchedule(timetable=timed, assets=[inputs_asset(spec)]) if timed else [inputs_asset(spec)]
            )
        with self._dag(spec.name, "Builds", schedule, catchup=settings.catchup, params=trigger_form(spec)) as dag:
            first: BaseOperator
            if settings.tasks == "one":
                first = operators.BuildOperator(task_id="build", spec=self.path, use_form=True, **publishing)
            else:
                first = operators.ExtractOperator(task_id="extract", spec=self.path, use_form=True)
                run = first.output
                for operator in _MIDDLE_STAGES:
                    run = operator(task_id=operator.stage, frozen_run=run).output
                operators.SerializeOperator(task_id="serialize", frozen_run=run, **publishing)
            if any(source.wait_for for source in spec.used_sources().values()):
                timeout = settings.wait_hours * 3600
                operators.MarkerSensor(task_id="wait", spec=self.path, use_form=True, timeout=timeout) >> first
        return dag

    def _watch(self) -> list[DAG]:
        if not (minutes := self.spec.airflow.watch_minutes):
            return []
        if not any(source.is_listed for source in self.spec.used_sources().values()):
            raise self.spec.error(("airflow", "watch_minutes"), "no source has files to watch. Use a `schedule`.")
        start = datetime.combine(self.spec.airflow.start or date(2020, 1, 1), time(), UTC)
        with self._dag(f"{self.spec.name}_watch", "Watches the input of", "@continuous", start_date=start) as dag:
            # A week without news skips the run, and the next begins.
            waiting: dict[str, Any] = {"poke_interval": 60 * minutes, "timeout": timedelta(days=7), "soft_fail": True}
            operators.NewFilesSensor(task_id="watch", spec=self.path, asset=inputs_asset(self.spec), **waiting)
        return [dag]

    def _follower(self, step: Step) -> DAG:
        actions = {"refresh": f"Runs {step.kind} on", "export": f"Exports to {step.kind}", "load": "Loads"}
        schedule, graph = step.schedule or self._news(step.reads), _verbatim(self.spec.graph_uri())
        task: dict[str, Any] = {"task_id": step.job, "inlets": [self.asset], "use_form": True}
        with self._dag(f"{self.spec.name}_{step.name}", actions.get(step.job, "Runs gc on"), schedule) as dag:
            if step.makes:
                outlet = result_asset(self.spec, step.makes)
                operators.RefreshOperator(spec=self.path, job=step.kind, outlets=[outlet], **task)
            elif step.job == "export":
                out, options = (_verbatim(step.settings[name]) for name in ("out", "options"))
                operators.ExportOperator(graph=graph, to=step.kind, out=out, options=options, **task)
            elif step.job == "load":
                operators.LoadOperator(graph=graph, settings=_verbatim(step.settings), **task)
            else:
                operators.RetainOperator(graph=graph, settings=step.settings, **task)
        return dag

    def _tuning(self) -> list[DAG]:
        if not (settings := self.spec.airflow.tune):
            return []
        schedule = checked_schedule(self.spec, ("airflow", "tune"), settings.schedule)
        with self._dag(f"{self.spec.name}_tune", "Tunes the build of", schedule, params=tuning_form()) as dag:
            budget = settings.model_dump(exclude={"schedule"})
            operators.TuneOperator(task_id="tune", spec=self.path, budget=budget, use_form=True)
        return [dag]

    def _news(self, names: list[str]) -> list[Asset] | AssetAny:
        """A new snapshot, or a refresh of any of the results."""
        return AssetAny(self.asset, *(result_asset(self.spec, name) for name in names)) if names else [self.asset]

    def _dag(self, name: str, action: str, schedule: _Schedule, **options: Any) -> DAG:
        if not _DAG_ID.fullmatch(name):
            raise self.spec.error(("name",), f"Airflow takes no DAG called {name!r}. Choose a plainer name.")
        start = self.spec.airflow.start
        return DAG(
            name,
            description=f"{action} {self.spec.graph_uri()}",
            schedule=schedule,
            max_active_runs=1,
            auto_register=False,  # or Airflow would also find the DAGs of a spec that then turns out broken
            tags={_TAG},
            default_args=self.default_args,
            **{"catchup": False, "start_date": datetime.combine(start, time(), UTC) if start else None, **options},
        )


def _verbatim(value: Any) -> Any:
    """What a spec or its file name holds is text, never a template."""
    return literal(value)


class BrokenSpecOperator(BaseOperator):
    def __init__(self, *, problem: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = problem

    def execute(self, context: Context) -> None:
        for line in (*self.problem.splitlines(), "Mend the spec. Airflow then brings its DAGs back."):
            self.log.error("%s", line)
        raise AirflowFailException(self.problem)


def _broken_dag(file: Path, error: Exception, taken: Mapping[str, DAG], default_args: dict[str, Any]) -> DAG:
    """It keeps the spec's schedule, so that the builds that are missed fail where someone will notice."""
    problem = in_airflows_terms(str(error)) if isinstance(error, GraphBuilderError) else f"{file}: {error}"
    readable, stem = _readable_settings(file), _default_name(file)[:200]
    names = [readable.get("name", ""), stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3))]
    schedule = readable.get("schedule")
    with DAG(
        next(name for name in names if _DAG_ID.fullmatch(name) and name not in taken),
        description=problem[:1000],
        schedule=schedule and (schedule if is_schedule(schedule) else "@daily"),
        catchup=False,
        tags={_TAG, BROKEN_TAG},
        default_args=default_args,
    ) as dag:
        BrokenSpecOperator(task_id="broken_spec", problem=problem)
    return dag


def _broken_claimant(file: Path, whole: list[Claimant]) -> Claimant | None:
    """A spec keeps the graph that it has built while it is broken."""
    readable = _readable_settings(file)
    with contextlib.suppress(KeyError, GraphBuilderError):
        root, name = resolve(readable["out"], str(file.parent)), readable.get("name", _default_name(file))
        for rival in whole:
            if rival.root == root and rival.name != name:
                return Claimant(file, name, root, rival.aws_conn_id)
    return None


def _default_name(file: Path) -> str:
    return re.sub(r"\W+", "_", file.stem)


def _readable_settings(file: Path) -> dict[str, str]:
    """The top-level texts of a spec that may not even be YAML: from the whole, or else from single lines."""
    found: dict[str, str] = {}
    with contextlib.suppress(OSError), file.open("rb") as opened:
        text = opened.read(MAX_SPEC_BYTES)
        for part in (*re.findall(rb"^(?:name|out|schedule):.*", text, re.MULTILINE), text):
            with contextlib.suppress(GraphBuilderError):
                if isinstance(data := parse_yaml(part, file.name)[0], dict):
                    found |= {key: value for key, value in data.items() if isinstance(value, str)}
    return found
