"""Neptune's deletes, run by a real Gremlin Server. The bulk loader is Neptune's own, so a stand-in adds the rows."""

import json
import subprocess

import httpx
import pytest
import yaml

from graphbuilder_ops import export
from tests.ops.exports import corpus
from tests.ops.exports.neptune_server import OPTIONS, Loader
from tests.ops.exports.readers import neptune_rows
from tests.ops.exports.test_neptune_delta import Neptune
from tests.servers import running
from tests.support import ROOT, free_port, write

PACKAGE = "org.apache.tinkerpop.gremlin"
ADD = """
new groovy.json.JsonSlurper().parseText(rows).each { row ->
  def (id, kind) = [row['~id'], row['~label']]
  def element = (row['~from'] ? g.E(id) : g.V(id)).tryNext().orElseGet {
    if (!row['~from']) return graph.addVertex(T.id, id, T.label, kind)
    g.V(row['~from']).next().addEdge(kind, g.V(row['~to']).next(), T.id, id)
  }
  row.each { name, value -> if (name[0] != '~' && value != null) element.property(name, value) }
}; null
"""
READ = """
def described = { row -> row.keys().collectEntries { [it, row.value(it)] } + ['~id': row.id(), '~label': row.label()] }
groovy.json.JsonOutput.toJson([
  vertices: g.V().toList().collectEntries { [it.id(), described(it)] },
  edges: g.E().toList().collectEntries {
    [it.id(), described(it) + ['~from': it.outVertex().id(), '~to': it.inVertex().id()]]
  }])
"""


@pytest.fixture(scope="module")
def gremlin(tmp_path_factory):
    """A function that posts a request's body."""
    folder, port = tmp_path_factory.mktemp("gremlin"), free_port()
    plugins = {f"{PACKAGE}.jsr223.ScriptFileGremlinPlugin": {"files": [str(folder / "start.groovy")]}}
    settings = {
        "host": "127.0.0.1",
        "port": port,
        "channelizer": f"{PACKAGE}.server.channel.HttpChannelizer",
        "graphs": {"graph": str(folder / "graph.properties")},
        "scriptEngines": {"gremlin-groovy": {"plugins": plugins}},
        "serializers": [{"className": f"{PACKAGE}.util.ser.GraphSONUntypedMessageSerializerV1"}],
        "maxContentLength": 1 << 26,
        "evaluationTimeout": 300_000,
    }
    files = {
        "server.yaml": yaml.safe_dump(settings),
        "graph.properties": f"gremlin.graph={PACKAGE}.tinkergraph.structure.TinkerGraph",
        "start.groovy": "[g: traversal().withEmbedded(graph)]",
    }
    write(folder, files)
    java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{ROOT}/.tools/gremlin/lib/*"]

    def post(body):
        answer = httpx.post(f"http://127.0.0.1:{port}/gremlin", json=body, timeout=300, trust_env=False)
        assert answer.is_success, answer.text[:500]
        return answer.json()["result"]["data"]

    with running([*java, f"{PACKAGE}.server.GremlinServer", folder / "server.yaml"], port, stdout=subprocess.DEVNULL):
        yield post


@pytest.mark.parametrize("night", [corpus.turning, corpus.mixed])
def test_deltas_leave_what_a_whole_export_gives(tmp_path, gremlin, night):
    def load(folder):
        files = sorted(folder.glob("data/*"), reverse=True)
        rows = [row for file in files for row in neptune_rows(file.read_bytes().decode())]
        gremlin({"gremlin": ADD, "bindings": {"rows": json.dumps(rows)}})

    gremlin({"gremlin": "g.V().drop()"})
    with Loader(lambda _, body: gremlin(body), load).serving() as apply:
        for turn in range(3):
            graph = night(tmp_path / "graph", turn)
            delta = export(graph, "neptune", tmp_path / str(turn), since=turn or None, **OPTIONS)
            for _ in range(2 if turn and night is corpus.turning else 1):  # as after a failure
                done = apply(delta)
                assert done.returncode == 0, done.stderr
            whole = Neptune(export(graph, "neptune", tmp_path / "whole").folder)
            assert json.loads(gremlin({"gremlin": READ})[0]) == vars(whole)
