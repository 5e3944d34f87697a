"""The example specs on public data, counted independently by DuckDB and loaded by Ladybug."""

import json

import duckdb
import pytest

import graphbuilder_ops
from tests.support import ROOT, build, cli, load_into_ladybug


def example(name, folder, tmp_path, engine="embedded"):
    spec = ROOT / "examples" / f"{name}.yaml"
    return graphbuilder_ops.build(spec, engine, out=tmp_path / "graph", overrides={"defaults.folder": str(folder)})


def assert_counts(graph, expected_sql, tmp_path, views):
    db = duckdb.connect()
    for name, read in views.items():
        db.execute(f"CREATE VIEW {name} AS FROM {read}")
    expected = {name: db.execute(sql).fetchall()[0][0] for name, sql in expected_sql.items()}
    kinds = graph.manifest.vertex_types | graph.manifest.edge_types
    assert {name: kind.count for name, kind in kinds.items()} == expected
    graphbuilder_ops.export(graph, "ladybug", tmp_path / "export")
    ask = load_into_ladybug(tmp_path / "export")
    for name, count in expected.items():
        pattern = f"(:`{name}`)" if name in graph.manifest.vertex_types else f"()-[:`{name}`]->()"
        assert ask(f"MATCH {pattern} RETURN count(*)") == [[count]], name
    return ask


def test_movielens(public_data, tmp_path, engine):
    folder = public_data / "tables/ml-latest-small"
    graph = example("movielens", folder, tmp_path, engine)
    views = {name: f"read_csv('{folder}/{name}.csv*')" for name in ("movies", "ratings", "tags")}
    expected = {
        "Movie": "SELECT count(*) FROM movies",
        "User": "SELECT count(*) FROM (SELECT userId FROM ratings UNION SELECT userId FROM tags)",
        "Genre": "SELECT count(DISTINCT genre) FROM (SELECT unnest(split(genres, '|')) AS genre FROM movies)",
        "Tag": "SELECT count(DISTINCT lower(trim(tag))) FROM tags",
        "RATED": "SELECT count(*) FROM ratings",
        "TAGGED": "SELECT count(DISTINCT (userId, movieId)) FROM tags",
        "HAS_TAG": "SELECT count(DISTINCT (movieId, lower(trim(tag)))) FROM tags",
        "IN_GENRE": "SELECT sum(len(split(genres, '|'))) FROM movies",
    }
    ask = assert_counts(graph, expected, tmp_path, views)
    assert graph.manifest.vertex_types["Genre"].count == 20
    toy_story = duckdb.sql(f"SELECT count(*), sum(rating) FROM {views['ratings']} WHERE movieId = 1").fetchall()[0]
    cypher = (
        "MATCH (:User)-[r:RATED]->(m:Movie {title: 'Toy Story (1995)', imdb: '0114709'}) RETURN count(*), sum(r.weight)"
    )
    assert ask(cypher) == [list(toy_story)]


def test_openflights(public_data, tmp_path):
    folder = public_data / "tables/openflights"
    graph = example("openflights", folder, tmp_path)
    options = "header = false, all_varchar = true, nullstr = '\\N'"
    views = {
        name: f"read_csv('{folder}/{name}.dat.gz', {options}) AS rows({columns})"
        for name, columns in {"airports": "id", "airlines": "id", "routes": "a, airline, b, src, c, dst"}.items()
    }
    known = "IN (SELECT id FROM airports)"
    expected = {
        "Airport": "SELECT count(*) FROM airports",
        "Airline": "SELECT count(*) FROM airlines",
        "ROUTE": f"SELECT count(*) FROM routes WHERE src {known} AND dst {known}",
        "SERVES": f"SELECT count(DISTINCT (airline, src)) FROM routes WHERE src {known} "
        "AND airline IN (SELECT id FROM airlines)",
    }
    assert_counts(graph, expected, tmp_path, views)
    merged = graph.manifest.stages["transform"].dropped["duplicate edge"]
    assert graph.manifest.statistics.edges + len(graph.rejected()) + merged == 2 * 67_663


def test_air_routes(public_data, tmp_path):
    folder = public_data / "tables/air-routes"
    graph = example("air-routes", folder, tmp_path)
    views = {name: f"read_csv('{folder}/air-routes-latest-{name}.csv.gz')" for name in ("nodes", "edges")}
    labels = {"nodes": ["airport", "country", "continent", "version"], "edges": ["route", "contains"]}
    expected = {
        label: f"""SELECT count(*) FROM {view} WHERE "~label" = '{label}'"""
        for view in labels
        for label in labels[view]
    }
    ask = assert_counts(graph, expected, tmp_path, views)
    assert graph.manifest.edge_types["contains"].endpoints == [("continent", "airport"), ("country", "airport")]
    assert ask("MATCH (:airport {code: 'ATL'})-[r:route]->(:airport {code: 'AUS'}) RETURN r.dist") == [[809]]


def test_init_on_movielens_builds_a_sensible_graph_unedited(public_data, tmp_path):
    cli("init", public_data / "tables/ml-latest-small", cwd=tmp_path)
    graph = graphbuilder_ops.build(tmp_path / "graph.yaml")
    kinds = graph.manifest.vertex_types
    assert {name: kind.count for name, kind in kinds.items()} == {"Movie": 9742, "User": 610, "Genre": 20}
    assert set(kinds["Movie"].properties.names) == {"title", "imdbId", "tmdbId"}
    found = {(*kind.endpoints[0], kind.count, kind.weighted) for kind in graph.manifest.edge_types.values()}
    assert found == {
        ("User", "Movie", 100_836, True),
        ("User", "Movie", 3683, False),
        ("Movie", "Genre", 22_084, False),
    }


SPECTRUM = """comma_in_quotes empty empty_crlf escaped_quotes json newlines newlines_crlf quotes_and_newlines
simple simple_crlf utf8"""


@pytest.mark.parametrize("name", SPECTRUM.split())
def test_csv_spectrum(public_data, tmp_path, name):
    folder = public_data / "validation/csv-spectrum"
    expected = json.loads((folder / "json" / f"{name}.json").read_bytes())
    key, *others = expected[0]
    properties = {f"p{index}": {"column": column} for index, column in enumerate(others)}
    spec = {
        "sources": {"rows": str(folder / "csvs" / f"{name}.csv")},
        "vertices": {"Row": {"from": "rows", "key": key, "properties": properties}},
    }
    found = build(tmp_path, spec).vertices().select(["key", *properties]).rename_columns([key, *others]).to_pylist()
    assert sorted(found, key=repr) == sorted(expected, key=repr)
