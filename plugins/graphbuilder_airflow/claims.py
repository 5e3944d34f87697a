"""Which spec keeps a DAG's name, a graph or an export's folder that several of them ask for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, reading_s3_with


@dataclass
class Claimant:
    file: Path
    name: str
    root: str
    aws_conn_id: str | None
    dag_ids: list[str] = field(default_factory=list)
    exports: list[tuple[str, str]] = field(default_factory=list)
    """The format and the `out` of those that have one."""

    def claims(self) -> dict[str, tuple[str, str] | None]:
        own = dict.fromkeys([*(f"the DAG {dag_id}" for dag_id in self.dag_ids), f"the graph {self.root}"])
        return own | {f"the {to} export to {out}": (to, out) for to, out in self.exports}

    def is_established(self, export: tuple[str, str] | None) -> bool:
        """Whether it built the graph's latest snapshot, or wrote that export."""
        from graphbuilder_ops.jobs.handoff.export import last_export
        from graphbuilder_ops.store.log import Log

        log = Log(Location(self.root))
        with reading_s3_with(aws_variables(self.aws_conn_id)):
            if export:
                return bool((record := last_export(Location(export[1]), export[0])) and record.is_from(log.root))
            return bool((head := log.head()) and log.manifest(head.latest).name == self.name)


def losers(claimants: list[Claimant]) -> Mapping[Path, GraphBuilderError]:
    """The store is read only for a clash. File times would not do: they differ between checkouts."""
    rivals, lost = defaultdict[str, list[Claimant]](list), dict[Path, GraphBuilderError]()
    for claimant in claimants:
        for claim in claimant.claims():
            rivals[claim].append(claimant)
    for claim, asking in rivals.items():
        if len(asking := [claimant for claimant in asking if claimant.file not in lost]) < 2:
            continue
        try:
            owner = max(asking, key=lambda it: (it.is_established(it.claims()[claim]), it.file.stem == it.name))
            problem = f"{claim} belongs to {owner.file.name}. Choose another `name` and `out`."
        except Exception as error:  # a guess could let the new spec publish into the other's graph
            owner, names = None, " and ".join(claimant.file.name for claimant in asking)
            problem = f"{names} both ask for {claim}. Change the newer one. Which that is could not be read: {error}"
        lost |= {other.file: GraphBuilderError(f"{other.file}: {problem}") for other in asking if other is not owner}
    return lost
