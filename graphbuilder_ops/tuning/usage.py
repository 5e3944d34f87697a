"""What a run used, and which resources held it back."""

import json
from collections import Counter
from pathlib import Path

from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.tuning.space import Resource

_BUSY, _FULL, _NOTICEABLE = 0.5, 0.7, 0.05
# For each second of a task: what would take about a tenth of it on a modest disk or network.
_DISK_BYTES, _SHUFFLE_BYTES = 20e6, 10e6
_EVENTS = tuple(f'{{"Event":"SparkListener{name}"' for name in ("EnvironmentUpdate", "JobStart", "TaskEnd"))


class ResourceUsage(Record):
    cpu_share: float = 0
    """Of this machine's cores, or of Spark's tasks' time if that is more."""
    task_seconds: float = 0
    peak_bytes: int = 0
    memory_share: float = 0
    """Of this machine's memory, at the peak."""
    gc_seconds: float = 0
    spilled_bytes: int = 0
    disk_bytes: int = 0
    shuffle_bytes: int = 0
    shuffle_seconds: float = 0

    def bottlenecks(self) -> list[Resource]:
        work = self.task_seconds
        pressed: dict[Resource, bool] = {
            "cpu": self.cpu_share >= _BUSY,
            "memory": self.spilled_bytes > 0 or self.memory_share >= _FULL or self.gc_seconds > _NOTICEABLE * work,
            "disk": self.disk_bytes > _DISK_BYTES * work,
            "shuffle": self.shuffle_bytes > _SHUFFLE_BYTES * work or self.shuffle_seconds > _NOTICEABLE * work,
        }
        return [resource for resource, is_pressed in pressed.items() if is_pressed]

    def summary(self) -> str:
        sizes = {"memory": self.peak_bytes, "spilled": self.spilled_bytes, "disk": self.disk_bytes}
        used = ", ".join(
            f"{name} {size / 1e6:,.0f} MB" for name, size in {**sizes, "shuffle": self.shuffle_bytes}.items()
        )
        return (
            f"CPU {min(self.cpu_share, 1):.0%}, {used}; held back by {', '.join(self.bottlenecks()) or 'none of them'}"
        )


def event_log_settings(folder: Path) -> dict[str, str]:
    """Make Spark's driver write a plain event log into `folder`."""
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }


def read_event_log(folder: Path, local: ResourceUsage) -> tuple[ResourceUsage, dict[str, str]]:
    """`local` with what Spark's tasks used on any machine, and the settings of its last job."""
    settings: dict[str, str] = {}
    sums = Counter[str]()
    for file in sorted(folder.glob("[!.]*")):
        with file.open(encoding="utf-8", errors="replace") as lines:
            for event in (json.loads(line) for line in lines if line.startswith(_EVENTS) and line.endswith("\n")):
                settings |= event.get("Spark Properties") or event.get("Properties") or {}
                metrics = event.get("Task Metrics") or {}
                for group in (metrics, *(metric for metric in metrics.values() if isinstance(metric, dict))):
                    sums.update({name: amount for name, amount in group.items() if isinstance(amount, int)})
    if not (seconds := sums["Executor Run Time"] / 1e3):
        return local, settings
    found = {
        "cpu_share": max(local.cpu_share, sums["Executor CPU Time"] / 1e9 / seconds),
        "task_seconds": seconds,
        "gc_seconds": sums["JVM GC Time"] / 1e3,
        "spilled_bytes": sums["Disk Bytes Spilled"],
        "disk_bytes": max(local.disk_bytes, sums["Bytes Read"] + sums["Bytes Written"] + sums["Disk Bytes Spilled"]),
        "shuffle_bytes": sums["Shuffle Bytes Written"],
        "shuffle_seconds": sums["Shuffle Write Time"] / 1e9 + sums["Fetch Wait Time"] / 1e3,
    }
    return local.model_copy(update=found), settings
