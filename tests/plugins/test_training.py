from graphbuilder_ops import open_graph
from tests.plugins.support import add_spec, load, small, states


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
