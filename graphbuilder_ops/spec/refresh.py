"""The `refresh` section: the analyses that keep a graph's results fresh, and the settings that all of them take."""

import functools
import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SerializeAsAny, create_model, model_validator

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.base import Mistake, Model, Names, Option, Text
from graphbuilder_ops.spec.tasks import BYTES

UNWEIGHTED = "none"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a result. Use up to 64 letters, digits, '_', '.' and '-'.")
    return name


class RefreshJob(Model):
    model_config = ConfigDict(defer_build=False)  # pydantic 2.12 cannot write a deferred model as SerializeAsAny

    schedule: Text | None = None
    """For Airflow. Without it, the job runs whenever a new snapshot appears."""
    name: Annotated[str, AfterValidator(_check_name)] | None = None
    """The result's name. The job's by default."""
    edges: Annotated[Names | None, Option(metavar="TYPE")] = None
    """The edge types to use. All by default."""
    weight: Annotated[Text, Option(metavar="PROPERTY")] = "weight"
    """The edges' weight, a numeric property of theirs, or `none` to count each edge as 1."""
    scratch: Annotated[Text | None, Option(metavar="FOLDER")] = None
    """A folder or s3:// prefix for working data, which all workers see. By default it is beside the graph."""
    memory: Annotated[int, Field(ge=0), BYTES, Option(metavar="BYTES")] = 1 << 30
    """Bytes of working data that one process may keep: a number, or like 2g. With 0, all of it is distributed."""

    reads_all: ClassVar[bool] = False
    """Whether it reads every other result, and so runs last."""

    @model_validator(mode="before")
    @classmethod
    def _no_weight(cls, data: Any) -> Any:
        """As in networkx, a weight of None counts each edge as 1."""
        return data | {"weight": UNWEIGHTED} if isinstance(data, dict) and data.get("weight", "") is None else data

    @property
    def is_trial(self) -> bool:
        """Whether it only measures itself, and commits nothing."""
        return False

    def reads(self) -> list[str]:
        """The names of the results that it may read."""
        return []


@functools.cache
def refresh_model(names: tuple[str, ...]) -> type[Model]:
    """A model of the section with only these analyses, so that no other is imported."""
    fields: dict[str, Any] = {name: (ANALYSES.load(name) | None, None) for name in names}
    return create_model("Refresh", __base__=Model, **fields)


def _analyses(section: Any) -> Any:
    """In the order in which they run."""
    if not isinstance(section, dict):
        return section
    for name in section:
        try:
            ANALYSES.load(name)
        except GraphBuilderError as error:
            raise Mistake((name,), str(error)) from None
    names = (
        *(name for name in ANALYSES.own if name in section),
        *(name for name in section if name not in ANALYSES.own),
    )
    jobs = [(name, job) for name, job in refresh_model(names).model_validate(section) if job]
    for name in (name for name, job in jobs if job.is_trial):
        raise Mistake(
            (name, "holdout"), f"this only prints scores. Remove it, and run `graphbuilder {name} --holdout`."
        )
    return dict(sorted(jobs, key=lambda named: named[1].reads_all))


Refresh = Annotated[dict[str, SerializeAsAny[RefreshJob]], BeforeValidator(_analyses)]
