"""An installed GraphBuilder runs the demo and a DAG, without its checkout. tests/install/run runs this."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

# Root may write anywhere, unless it gives that up.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), text=True, capture_output=True, check=False, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


@pytest.mark.parametrize(("source", "writable"), [("wheel", True), ("git", True), ("wheel", False)])
def test_the_demo_and_a_dag(tmp_path, source, writable):
    venv, home, work = (tmp_path / name for name in ("venv", "home", "work"))
    home.mkdir()
    shutil.copytree(ROOT / "dags", work / "dags")
    outside = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AIRFLOW", "XDG"))}
    run("uv", "venv", "--python", sys.executable, venv, env=outside)
    if source == "wheel":
        run("uv", "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        address = next(tmp_path.glob("*.whl")).as_uri()
    else:
        address = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"

    def install(extra):
        copies = [] if writable else ["--link-mode", "copy"]  # links would share their permissions with uv's cache
        run(
            "uv", "pip", "install", "--python", venv, *copies, f"graphbuilder{extra} @ {address}", cwd=work, env=outside
        )

    def installed(program, *arguments):
        own = {"HOME": str(home), "AIRFLOW_HOME": str(work), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
        if not writable:
            run("chmod", "-R", "a-w", venv, home)
        try:
            return run(*WITHOUT_PRIVILEGE, venv / "bin" / program, *arguments, cwd=work, env=outside | own)
        finally:
            run("chmod", "-R", "u+w", *([] if writable else [venv]), home)

    install("")
    assert "report" in installed("graphbuilder", "demo")
    assert "is whole" in installed("graphbuilder", "verify", "demo-graph")
    assert any(home.iterdir()) == writable
    install("[airflow]")
    installed("airflow", "db", "migrate")
    installed("airflow", "dags", "test", "ferries")
    [graph] = (it.parent for it in work.rglob("snapshots") if "ferries" in str(it))
    assert "is whole" in installed("graphbuilder", "verify", graph)
