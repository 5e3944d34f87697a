from graphbuilder_ops import open_graph
from tests.plugin_package import install_walks
from tests.plugins.support import TRIANGLE, add_spec, load, small, states


def test_train_waits_for_the_spec_s_embedding(dags, tmp_path):
    spec = small("learner", tmp_path / "graph", refresh={"embed": {"dim": 4}, "train": {"label": "side", "epochs": 1}})
    ends = {"source": {"type": "V", "key": "src"}, "target": {"type": "V", "key": "dst"}}
    spec["vertices"] = {"V": {"from": "input", "key": "src", "properties": {"side": "string"}}}
    spec["edges"] = {"E": {"from": "input", **ends}}
    del spec["as"]
    add_spec(dags, spec, {"e.csv": "src,dst,side\n" + "".join(f"{n},{(n + 1) % 20},{n // 10}\n" for n in range(20))})
    found = load(dags)
    assert found["learner"].test().state == "success"
    assert states(found["learner_refresh_train"].test()) == {"refresh": "skipped"}
    for job in ("embed", "train"):
        assert states(found[f"learner_refresh_{job}"].test()) == {"refresh": "success"}
    assert open_graph(tmp_path / "graph").results()["train"].summary["features"] == ["embed"]


def test_an_added_analysis_is_a_dag(dags, tmp_path, monkeypatch):
    install_walks(tmp_path / "site", monkeypatch)
    add_spec(dags, small("walker", tmp_path / "graph", refresh={"walks": {"length": 5}}), {"e.csv": TRIANGLE + "x,z\n"})
    found = load(dags)
    assert found["walker"].test().state == "success"
    assert states(found["walker_refresh_walks"].test()) == {"refresh": "success"}
    walks = open_graph(tmp_path / "graph").result("walks").to_pylist()
    assert {row["key"]: row["walks"] for row in walks} == {"x": 5, "y": 3, "z": 4}
