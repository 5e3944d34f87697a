"""Tuning a spark-submit command: a quick stand-in for the search, and the real one for what only Spark can say."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops import tune
from graphbuilder_ops.tuning.knobs import command_knobs
from graphbuilder_ops.tuning.submit import SubmitJob
from tests.support import cli, fails, missing, write

STAND_IN = """
import json, os, subprocess, sys, time
words = sys.argv[1:]
conf = dict(value.split("=", 1) for option, value in zip(words, words[1:]) if option == "--conf")
os.makedirs(words[-1])
conf |= {"spark.master": "local[2]", "spark.in.code": "1"}
with open(conf["spark.eventLog.dir"].removeprefix("file://") + "/log", "w") as log:
    print(json.dumps({"Event": "SparkListenerJobStart", "Properties": conf}, separators=",:"), file=log)
pace = conf.get("spark.pace", "0.25")
if pace == "hang":
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    open("child", "w").write(str(child.pid))
    child.wait()
time.sleep(float(pace))
"""
DECLARED = [knob.key for knob in command_knobs({"spark.master": "local[2]"})]


@pytest.fixture
def command(tmp_path, monkeypatch):
    write(tmp_path, {"bin/spark-submit": f"#!{sys.executable} -IS{STAND_IN}"})
    (tmp_path / "bin/spark-submit").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    secrets = [
        "--conf",
        "spark.hadoop.fs.s3a.secret.key=hunter2",
        "--conf",
        "spark.driver.defaultJavaOptions=-Dp=hunter2",
    ]
    return ["bin/spark-submit", "--verbose", *secrets, "job.py", "--conf", "spark.argument=hunter2", "{scratch}"]


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_command_is_tuned_and_nothing_of_it_is_kept(command, tmp_path):
    kept = [f"--keep={key}" for key in DECLARED if key != "spark.driver.defaultJavaOptions"]
    command[1:1] = ["--conf", "spark.pace=1.2"]  # so slow that a busy machine cannot hide the win
    printed = cli("tune", "--vary", "spark.pace=0,hang,crash", *kept, "--scratch", "scratch", "--", *command)

    assert "other options:\n  --conf spark.pace=0\n" in printed
    assert all(outcome in printed for outcome in ("2 finished", "1 cut short", "1 crashed"))
    assert json.loads(Path("job.profile").read_text())["spark-submit"]["settings"] == {"spark.pace": "0"}
    assert Path("job.tuning/spark-submit.png").read_bytes().startswith(b"\x89PNG")
    assert is_gone(int(Path("child").read_text()))
    assert not Path("scratch").exists()
    assert "hunter2" not in printed
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_stopped_search_ends_its_trial_and_resumes(command):
    options = ["--vary", "spark.pace=hang", *(f"--keep={key}" for key in DECLARED)]
    with subprocess.Popen([sys.executable, "-m", "graphbuilder_ops", "tune", *options, "--", *command]) as process:
        while process.poll() is None and not (Path("child").exists() and Path("child").read_text()):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode
    assert is_gone(int(Path("child").read_text()))

    runs = []
    tuned = tune(command, vary={"spark.pace": ["hang"]}, keep=DECLARED, on_run=lambda it: runs.append(it.last_run()))
    assert [line[:7] for line in runs] == ["trial 2"]
    assert (tuned.settings, tuned.profile) == ({}, None)


def test_a_misspelt_setting_to_keep_is_not_tuned_silently(command):
    with fails("--keep spark.sql.shuffle.partition", "Did you mean 'spark.sql.shuffle.partitions'"):
        tune(command, keep=["spark.sql.shuffle.partition"])


def test_a_setting_that_the_jobs_code_replaces_is_given_up(command):
    tuned = tune(command, vary={"spark.in.code": [2, 3, 4]}, keep=DECLARED)
    assert (len(tuned.journal.trials), tuned.journal.overridden, tuned.settings) == (2, ["spark.in.code"], {})


@pytest.mark.parametrize(
    ("words", "options", "reason"),
    [
        ("python job.py {scratch}", {}, "a command after --"),
        ("spark-submit --master local", {}, "names no application"),
        ("spark-submit job.py out", {}, "--repeatable"),
        ("spark-submit --deploy-mode cluster job.py {scratch}", {}, "client mode"),
        ("spark-submit --master=yarn job.py {scratch}", {}, "Give --scratch"),
        ("nowhere/spark-submit job.py {scratch}", {}, "cannot be run"),
        ("spark-submit --conf spark.pace=x job.py {scratch}", {}, "could not convert"),
        ("spark-submit job.py {scratch}", {"vary": {"spark.my.token": ["a"]}}, "may hold a secret"),
        ("spark-submit job.py {scratch}", {"sample": 10}, "are for a spec"),
        ("spark-submit job.py {scratch}", {"trials": 0}, "trials: 0 will not do"),
    ],
)
def test_a_command_that_cannot_be_tuned_is_refused(command, words, options, reason):
    with fails(reason):
        tune(words.replace("spark-submit", "bin/spark-submit").split(), **options)


def test_a_clusters_space_starts_from_the_jobs_own_values():
    conf = {"spark.master": "yarn", "spark.executor.memory": "6g", "spark.executor.cores": "4"}
    knobs = {knob.key: knob for knob in command_knobs(conf | {"spark.sql.shuffle.partitions": "500"})}
    assert knobs["spark.executor.memory"].values == ("6g", "12288m", "24576m")
    assert knobs["spark.executor.cores"].values == ("2", "4", "8")
    assert knobs["spark.sql.shuffle.partitions"].default == "500"
    assert "spark.driver.memory" not in knobs


def test_spark_takes_a_trials_settings_and_reports_its_shuffle(tmp_path, monkeypatch):
    monkeypatch.delenv("SPARK_CONNECT_MODE_ENABLED", raising=False)  # which a Connect session of other tests sets
    if not shutil.which("java"):
        missing("Spark needs Java 17 or later")
    job = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.conf.set("spark.sql.shuffle.partitions", 3)
spark.range(50_000).repartition("id").write.format("noop").mode("overwrite").save()
"""
    write(tmp_path, {"job.py": job})
    options = ["--master", "local[1]", "--driver-memory", "600m", "--conf", "spark.ui.enabled=false"]
    words = [str(Path(sys.executable).with_name("spark-submit")), *options, str(tmp_path / "job.py")]
    settings = {"spark.driver.memory": "700m", "spark.sql.shuffle.partitions": "5", "spark.shuffle.compress": "false"}
    settings["spark.driver.defaultJavaOptions"] = "-XX:TieredStopAtLevel=1"
    measured = SubmitJob.parse(words, Location(str(tmp_path)), "", repeatable=True).measure(settings, 500)
    assert measured.trial.is_finished, measured.error
    assert measured.trial.overridden == ["spark.sql.shuffle.partitions"]
    assert measured.spark["spark.driver.memory"] == "700m"
    assert measured.usage.shuffle_bytes >= 50_000 * 8
    assert measured.usage.peak_bytes > 100e6
