"""What Airflow's database knows: which graphs there are, and how their DAGs have run."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.models.asset import AssetEvent, AssetModel, TaskInletAssetReference, TaskOutletAssetReference
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import String, cast, select

from graphbuilder_airflow.assets import BROKEN_TAG, GROUP, graph_root


@dataclass
class Known:
    """A graph, or a broken spec, or both."""

    name: str
    dag_id: str
    uri: str
    """Empty for a broken spec that never built a graph."""
    extra: dict[str, Any]
    spec_problem: str | None = None

    @property
    def root(self) -> str:
        return graph_root(self.uri)

    @property
    def aws_conn_id(self) -> str | None:
        return self.extra.get("aws_conn_id")


class LastRun(NamedTuple):
    dag_id: str
    run_id: str
    has_failed: bool
    ended: datetime
    failed_task: str | None
    last_success: datetime | None


def graphs_of(dag_ids: Collection[str], with_removed: bool = False) -> list[Known]:
    """The graphs that these DAGs build or read, each with the DAG that builds it if that is among them."""
    found: dict[str, Known] = {}
    asset, is_ours = (AssetModel.name, AssetModel.uri, AssetModel.extra), AssetModel.group == GROUP
    with create_session() as session:
        dags = select(DagModel.dag_id) if with_removed else select(DagModel.dag_id).where(~DagModel.is_stale)
        shown = set(session.scalars(dags)) & set(dag_ids)
        broken = select(DagModel.dag_id, DagModel.description).join(DagTag).where(DagTag.name == BROKEN_TAG)
        problems = {dag_id: problem for dag_id, problem in session.execute(broken) if dag_id in shown}
        for reference in (TaskOutletAssetReference, TaskInletAssetReference):
            query = select(*asset, reference.dag_id).join(reference, reference.asset_id == AssetModel.id)
            for name, uri, extra, dag_id in session.execute(query.where(is_ours).order_by(reference.dag_id)):
                if dag_id in shown and dag_id not in problems:
                    found.setdefault(uri, Known(extra.get("name", name), dag_id, uri, extra))
        of_broken = []
        for dag_id, problem in problems.items():  # its DAG names no graph, but its last event does
            events = select(*asset).join(AssetEvent, AssetEvent.asset_id == AssetModel.id)
            events = events.where(is_ours, AssetEvent.source_dag_id == dag_id).order_by(AssetEvent.id.desc())
            _, uri, extra = session.execute(events.limit(1)).first() or (None, "", {})
            of_broken.append(Known(dag_id, dag_id, uri, extra, problem))
    # Until Airflow notices that they are gone, a broken spec's other DAGs still name its graph.
    whole = [
        known for known in found.values() if (known.name, known.uri) not in {(it.name, it.uri) for it in of_broken}
    ]
    return sorted([*whole, *of_broken], key=lambda known: known.name)


@dataclass
class Runs:
    """The runs that a user may see."""

    user: Any

    def may_see(self, dag_id: str) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(
            method="GET", access_entity=DagAccessEntity.RUN, details=details, user=self.user
        )

    def last(self, dag_id: str) -> LastRun | None:
        """The one that ended last, whether or not the user may see it."""
        ended = select(DagRun.run_id, DagRun.state, DagRun.end_date).order_by(DagRun.end_date.desc()).limit(1)
        ended = ended.where(DagRun.dag_id == dag_id, DagRun.end_date.is_not(None))
        with create_session() as session:
            if not (run := session.execute(ended.where(DagRun.state.in_(["success", "failed"]))).first()):
                return None
            if run.state == "success":
                return LastRun(dag_id, run.run_id, False, run.end_date, None, run.end_date)
            tasks = select(TaskInstance.task_id).filter_by(dag_id=dag_id, run_id=run.run_id, state="failed")
            success = session.execute(ended.where(DagRun.state == "success")).first()
            task = session.scalar(tasks.limit(1))
            return LastRun(dag_id, run.run_id, True, run.end_date, task, success.end_date if success else None)

    def that_built(self, uri: str, snapshots: Collection[int]) -> dict[int, tuple[str, str]]:
        """For each of these snapshots that a task announced, the ids of its DAG and its run."""
        events = select(AssetEvent.extra, AssetEvent.source_dag_id, AssetEvent.source_run_id)
        events = events.join(AssetModel, AssetEvent.asset_id == AssetModel.id).where(AssetModel.uri == uri)
        found: dict[int, Any] = {}
        with create_session() as session:
            number = AssetEvent.extra["snapshot"].as_string()
            wanted = events.where(
                cast(number, String).in_([str(id) for id in snapshots]), AssetEvent.source_run_id != ""
            )
            for extra, dag_id, run_id in session.execute(wanted.order_by(AssetEvent.id.desc())):
                found[extra["snapshot"]] = dag_id, run_id
        allowed = set(filter(self.may_see, {dag_id for dag_id, _ in found.values()}))
        return {snapshot: run for snapshot, run in found.items() if run[0] in allowed}
