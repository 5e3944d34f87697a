"""Any `spark-submit` command as a job to tune."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.spark_setup import local_cores
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.tuning.knobs import command_knobs
from graphbuilder_ops.tuning.process import run_trial
from graphbuilder_ops.tuning.space import Knob, Settings
from graphbuilder_ops.tuning.study import Measured

SCRATCH = "{scratch}"
_WITHOUT_VALUE = ("--verbose", "-v", "--supervise", "--load-spark-defaults", "--help", "-h", "--version")
# These options beat a --conf of the same setting, wherever it stands.
_OPTIONS = {
    "spark.master": "--master",
    "spark.driver.memory": "--driver-memory",
    "spark.executor.memory": "--executor-memory",
    "spark.executor.cores": "--executor-cores",
    "spark.executor.instances": "--num-executors",
}


def as_options(settings: Mapping[str, str]) -> list[str]:
    pairs = (
        (_OPTIONS[key], value) if key in _OPTIONS else ("--conf", f"{key}={value}") for key, value in settings.items()
    )
    return [word for pair in pairs for word in pair]


def require_client_mode(options: Sequence[str]) -> None:
    if re.search(r"(--deploy-mode|spark\.submit\.deployMode)[ =]cluster", " ".join(options)):
        raise GraphBuilderError("In cluster deploy mode a trial cannot be watched or cut short. Tune in client mode.")


@dataclass(frozen=True)
class SubmitJob:
    options: Sequence[str]
    """The program and its own options."""
    application: Sequence[str]
    scratch: Location
    stated_scratch: str
    """As the user wrote it, or empty if it is a temporary folder."""

    @classmethod
    def parse(cls, words: Sequence[str], scratch: Location, stated_scratch: str, repeatable: bool) -> "SubmitJob":
        if not (words and re.fullmatch(r"spark\d*-submit", Path(words[0]).name)):
            raise GraphBuilderError("Give one spec, or a command after --, like: -- spark-submit job.py {scratch}")
        end = 1
        while end < len(words) and words[end].startswith("-"):
            end += 1 if words[end] in _WITHOUT_VALUE or "=" in words[end] else 2
        if end >= len(words):
            raise GraphBuilderError("The spark-submit command names no application. Add its .py or .jar file.")
        require_client_mode(words[:end])
        if not (repeatable or any(SCRATCH in word for word in words)):
            raise GraphBuilderError(
                f"Tuning runs the job many times, and stops some runs halfway. Write {SCRATCH} in place of its "
                "output folder, or add --repeatable if that can do no harm."
            )
        job = cls(words[:end], words[end:], scratch, stated_scratch)
        for master in re.findall(r"(?:--master|spark\.master)[ =](\S+)", " ".join(job.options))[-1:]:
            job._require_shared_scratch(master)
        return job

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "_", Path(self.application[0].partition("?")[0]).stem)

    def measure(self, settings: Settings, limit: float) -> Measured:
        out = self.scratch / unique_name()
        uri = out.uri.replace("s3:", "s3a:", 1) if self.stated_scratch.startswith("s3a:") else out.uri

        def command(logging: Mapping[str, str]) -> list[str]:
            words = [*self.options, *as_options({**settings, **logging}), *self.application]
            return [word.replace(SCRATCH, uri) for word in words]

        try:
            measured = run_trial(command, settings, limit, {})
        finally:
            out.delete()
        measured.trial.overridden = [key for key, value in settings.items() if measured.spark.get(key, value) != value]
        return measured

    def knobs(self, first: Measured) -> list[Knob]:
        self._require_shared_scratch(first.spark.get("spark.master", "local"))
        return command_knobs(first.spark)

    def _require_shared_scratch(self, master: str) -> None:
        if not (self.stated_scratch or local_cores(master)) and any(SCRATCH in word for word in self.application):
            raise GraphBuilderError(f"On a cluster, {SCRATCH} must be a place that all machines share. Give --scratch.")
