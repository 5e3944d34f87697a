"""`init` gives the right graph unedited, or leaves what it doubts as a comment."""

import json
import random
import re
import sqlite3

import deltalake
import networkx as nx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import graphbuilder_ops
from graphbuilder_ops.jobs.building.init import init
from tests.ops.sources.test_databases import PASSWORD, postgres, run_sql  # noqa: F401
from tests.ops.sources.test_excel import workbook
from tests.ops.sources.test_lakes import new_iceberg, rows, without_catalog
from tests.support import counts, edges, fails, vertices, write


def table(header, records, delimiter=","):
    return "\n".join([header, *(delimiter.join(map(str, row)) for row in records)]) + "\n"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def guessed(folder, files, path=None):
    write(folder / "in", files)
    return init([path or str(folder / "in")], str(folder / "graph.yaml"))


def built(folder, files, path=None):
    guessed(folder, files, path)
    return graphbuilder_ops.build(folder / "graph.yaml")


def schema(graph):
    """{vertex type: count}, {(source type, edge type, target type): count}"""
    types, found = graph.vertices()["type"].to_pylist(), {}
    for row in graph.edges().select(["src", "type", "dst"]).to_pylist():
        kind = types[row["src"]], row["type"], types[row["dst"]]
        found[kind] = found.get(kind, 0) + 1
    return {name: kind.count for name, kind in graph.manifest.vertex_types.items()}, found


def test_the_ldbc_layout(tmp_path):
    rng, sizes = random.Random(0), {"Person": 12, "Post": 30, "TagClass": 4, "Tag": 9}
    joins = [
        ("person_knows_person", "Person", "KNOWS", "Person"),
        ("post_hasCreator_person", "Post", "HAS_CREATOR", "Person"),
        ("person_likes_post", "Person", "LIKES", "Post"),
        ("post_hasTag_tag", "Post", "HAS_TAG", "Tag"),
        ("person_hasInterest_tag", "Person", "HAS_INTEREST", "Tag"),
        ("tag_hasType_tagclass", "Tag", "HAS_TYPE", "TagClass"),
        ("tagclass_isSubclassOf_tagclass", "TagClass", "IS_SUBCLASS_OF", "TagClass"),
    ]
    files = {
        f"{kind.lower()}_{shard}_0.csv": table("id|name", ((n, f"n{n}") for n in range(shard, size, 2)), "|")
        for kind, size in sizes.items()
        for shard in (0, 1)
    }
    for name, source, _, target in joins:
        pairs = ((n, rng.randrange(sizes[target]), "2010-03-10T07:24:50.806+0000") for n in range(sizes[source]))
        files[f"{name}_0_0.csv"] = table(f"{source}.id|{target}.id|creationDate", pairs, "|")
    files["person_speaks_language_0_0.csv"] = table("Person.id|language", [(0, "en"), (0, "no"), (1, "en")], "|")
    expected = {tuple(join[1:]): sizes[join[1]] for join in joins} | {("Person", "SPEAKS", "Language"): 3}
    assert schema(built(tmp_path, files)) == (sizes | {"Language": 2}, expected)


@pytest.mark.parametrize(
    "header",
    ["follower_id,followee_id", "child,parent", "user1,user2", "who,whom", "from_account,to_account", "gene1\tgene2"],
)
def test_two_columns_of_the_same_keys_are_edges_of_one_type(tmp_path, header):
    pairs, delimiter = [("ann", "bob"), ("bob", "cy"), ("cy", "bob")], re.search("[,\t]", header)[0]
    graph = built(tmp_path, {f"links.{'csv' if delimiter == ',' else 'tsv'}": table(header, pairs, delimiter)})
    assert (counts(graph), edges(graph), len(graph.manifest.vertex_types)) == ((3, 3), pairs, 1)


def test_a_bare_list_of_numbers_is_edges(tmp_path):
    assert edges(built(tmp_path, {"e.txt": "1 10 0.5\n2 11 2\n"}), "weight") == [("1", "10", 0.5), ("2", "11", 2)]


def test_a_join_table_with_an_id_of_its_own_is_edges(tmp_path):
    votes = table("id,user_id,post_id,score", ((n, n % 3 + 1, n % 4 + 1, n) for n in range(1, 9)))
    graph = built(tmp_path, {"users.csv": USERS, "posts.csv": POSTS, "votes.csv": votes})
    assert schema(graph)[1]["User", "VOTES", "Post"] == 8


def test_a_list_of_follows_and_neo4js_import_files(tmp_path):
    follows = {"follows.csv": "follower_id,followee_id\n1,2\n1,3\n2,3\n3,1\n"}
    assert schema(built(tmp_path / "1", follows)) == ({"Vertex": 3}, {("Vertex", "FOLLOWS", "Vertex"): 4})
    neo4j = {
        "actors.csv": "personId:ID(Actor),name,:LABEL\n1,Ann,Actor\n2,Bob,Actor\n",
        "movies.csv": "movieId:ID(Movie),title,year:int,:LABEL\n1,First,1999,Movie\n2,Second,2003,Movie;Sequel\n",
        "roles.csv": ":START_ID(Actor),role,:END_ID(Movie),:TYPE\n"
        + "1,Hero,1,ACTED_IN\n1,Hero,2,ACTED_IN\n2,Guide,1,ACTED_IN\n",
    }
    graph = built(tmp_path / "2", neo4j)
    assert schema(graph) == ({"Actor": 2, "Movie": 2}, {("Actor", "ACTED_IN", "Movie"): 3})
    assert (vertices(graph, "Movie")["1"]["year"], edges(graph, "role")[0][2]) == (1999, "Hero")


USERS = table("id,name", ((n, f"user {n}") for n in range(1, 21)))
POSTS = table(
    "id,title,author_id,parent_id", ((n, f"post {n}", n % 20 + 1, f"{n // 2}.0" * (n > 1)) for n in range(1, 31))
)


def test_roles_tell_small_numbers_apart(tmp_path):
    follows = table("follower_id,followee_id", [(1, 2), (2, 3), (3, 1)])
    likes = table("user_id,post_id", [(1, 2), (2, 3)])
    graph = built(tmp_path, {"users.csv": USERS, "posts.csv": POSTS, "follows.csv": follows, "likes.csv": likes})
    assert schema(graph) == (
        {"Post": 30, "User": 20},
        {
            ("User", "FOLLOWS", "User"): 3,
            ("User", "LIKES", "Post"): 2,
            ("Post", "HAS_AUTHOR", "User"): 30,
            ("Post", "HAS_PARENT", "Post"): 29,
        },
    )


def test_a_doubt_is_a_comment_that_works_once_it_is_uncommented(tmp_path):
    tasks = table("id,title,size,lead_id", ((n, f"task {n}", n % 5 + 1, n % 3 + 1) for n in range(100, 110)))
    text = guessed(tmp_path, {"users.csv": USERS, "tasks.csv": tasks})
    assert "In doubt: lead_id of tasks may hold keys of User" in text
    assert not yaml.safe_load(text)["edges"]
    assert vertices(graphbuilder_ops.build(tmp_path / "graph.yaml"), "Task")["100"]["lead_id"] == "2"
    (tmp_path / "graph.yaml").write_text(text.replace("# HAS_LEAD", "HAS_LEAD"))
    assert schema(graphbuilder_ops.build(tmp_path / "graph.yaml"))[1] == {("Task", "HAS_LEAD", "User"): 10}


def test_values_alone_find_keys_that_are_text_or_far_apart(tmp_path):
    files = {
        "airports.tsv": table("code\tcity", [("OSL", "Oslo"), ("BGO", "Bergen"), ("TRD", "Trondheim")], "\t"),
        "pilots.csv": table("badge,name", ((n * 7919, f"pilot {n}") for n in range(1, 9))),
        "planes.csv": table(
            "id,base,captain,seats",
            ((n, ["OSL", "BGO", "TRD"][n % 3], (n % 4 + 1) * 7919, n % 3 + 1) for n in range(9)),
        ),
    }
    assert schema(built(tmp_path, files)) == (
        {"Airport": 3, "Pilot": 8, "Plane": 9},
        {("Plane", "HAS_BASE", "Airport"): 9, ("Plane", "HAS_CAPTAIN", "Pilot"): 9},
    )


def test_two_tables_with_the_same_sparse_ids_are_joined_and_two_that_count_from_one_are_not(tmp_path):
    files = {
        "films.csv": table("id,rating", ((n * 7919, "PG") for n in range(1, 30))),
        "tomatoes.csv": table("id,rating", ((n * 7919, n / 4) for n in range(1, 20))),
        "shops.csv": table("id,town", ((n, "Oslo") for n in range(1, 30))),
        "vans.csv": table("id,make", ((n, "Ford") for n in range(1, 20))),
    }
    assert schema(built(tmp_path, files)) == (
        {"Film": 29, "Tomato": 19, "Shop": 29, "Van": 19},
        {("Tomato", "HAS_FILM", "Film"): 19},
    )


def test_a_bare_list_of_contacts_starts_with_the_time(tmp_path):
    text = "".join(f"{1000 + n // 2 * 20} {n + 1} {(n + 1) % 8 + 1}\n" for n in range(8))
    assert counts(built(tmp_path, {"contacts.txt": text})) == (8, 8)


def test_a_doubtful_table_names_the_type_that_it_points_at(tmp_path):
    files = {
        "ports.csv": "code,city\nOSL,Oslo\nBGO,Bergen\nTRD,Trondheim\n",
        "rain.csv": table("origin,year,month,day,mm", ((port, 2020, 1, 1, 2) for port in ["OSL", "BGO", "TRD"] * 2)),
    }
    assert "# RAIN: {from: rain, source: {type: Port, key: origin}" in guessed(tmp_path, files)


def test_ends_may_lie_in_several_tables(tmp_path):
    files = {
        "people.csv": "id,name\np1,Ann\np2,Bob\n",
        "firms.csv": "id,name\nf1,Acme\n",
        "edges.csv": "id,target,source,relation,weight\n1,f1,p1,OWNS,2\n2,p1,p2,KNOWS,1\n3,p2,f1,PAYS,5\n",
    }
    graph = built(tmp_path, files)
    assert schema(graph)[1].keys() == {
        ("Person", "OWNS", "Firm"),
        ("Person", "KNOWS", "Person"),
        ("Firm", "PAYS", "Person"),
    }
    assert ("f1", "p2", 5) in edges(graph, "weight")


def test_a_table_whose_own_id_repeats_gives_vertices_and_edges(tmp_path):
    files = {"users.csv": USERS, "teams.csv": "id,name,user_id\n7,Red,1\n7,Red,2\n8,Blue,2\n"}
    graph = built(tmp_path, files)
    assert schema(graph) == ({"Team": 2, "User": 20}, {("Team", "TEAMS", "User"): 3})
    assert vertices(graph, "Team")["8"] == {"name": "Blue"}


@pytest.mark.parametrize("name", ["events.jsonl", "events.json", "events.parquet"])
def test_json_objects_are_never_keys(tmp_path, name):
    events = [
        {
            "id": n,
            "user": {"id": n % 3, "name": f"user {n % 3}"},
            "place": {"lat": n / 2},
            "devices": [{"id": f"d{n % 4}", "trust": n}, {"id": "shared", "trust": 0}],
        }
        for n in range(10)
    ]
    pq.write_table(pa.Table.from_pylist(events), parquet := pa.BufferOutputStream())
    contents = {
        "jsonl": lines(events),
        "json": json.dumps(events, indent=1),
        "parquet": parquet.getvalue().to_pybytes(),
    }
    graph = built(tmp_path, {name: contents[name.partition(".")[2]]})
    assert schema(graph) == (
        {"Device": 5, "Event": 10, "User": 3},
        {("Event", "HAS_USER", "User"): 10, ("Event", "HAS_DEVICE", "Device"): 20},
    )
    assert (vertices(graph, "User")["1"], vertices(graph, "Event")["3"]) == (
        {"user.name": "user 1"},
        {"place.lat": 1.5},
    )
    assert ("5", "d1", 5) in edges(graph, "devices.trust", type="HAS_DEVICE")


def test_rows_of_two_objects_are_edges(tmp_path):
    graph = built(tmp_path, {"views.jsonl": lines({"user": {"id": n % 2}, "item": {"id": n}} for n in range(4))})
    assert schema(graph) == ({"Item": 4, "User": 2}, {("User", "VIEWS", "Item"): 4})


@pytest.mark.parametrize(("one", "other", "key"), [("source", "target", "id"), ("user", "friend", "name")])
def test_two_objects_of_one_kind_are_an_edges_ends(tmp_path, one, other, key):
    graph = built(tmp_path, {"e.jsonl": lines({one: {key: a}, other: {key: b}} for a, b in ("ab", "bc"))})
    assert (counts(graph), edges(graph)) == ((3, 2), [("a", "b"), ("b", "c")])


def test_each_sheet_of_a_workbook_is_a_table(tmp_path):
    (tmp_path / "in").mkdir()
    workbook(tmp_path / "in/shop.xlsx", Users=[["id", "name"], [1, "Ann"], [2, "Bob"]], Calls=[["to", "from"], [1, 2]])
    graph = built(tmp_path, {})
    assert (schema(graph), edges(graph)) == (({"User": 2}, {("User", "CALLS", "User"): 1}), [("2", "1")])


@pytest.mark.parametrize("top", ["Our users,\n,\n", "Our users\n\n"])
def test_a_title_and_empty_rows_hide_no_key(tmp_path, top):
    assert schema(built(tmp_path, {"users.csv": f"{top}{USERS},\n"}))[0] == {"User": 20}


def test_the_spec_follows_an_iceberg_table_as_it_grows(tmp_path):
    links = new_iceberg(tmp_path)
    links.append(rows(0, 5))
    guessed(tmp_path, {}, without_catalog(links, tmp_path / "links"))
    links.append(rows(5, 9))
    without_catalog(links, tmp_path / "links")
    assert len(graphbuilder_ops.build(tmp_path / "graph.yaml").edges()) == 9


def test_a_row_that_owns_a_list_stays_a_vertex(tmp_path):
    events = [
        {"event_id": f"e{n}", "user": {"id": f"u{n % 7}"}, "shop": {"id": f"s{n % 3}"}, "items": [{"sku": f"p{n % 5}"}]}
        for n in range(30)
    ]
    found = schema(built(tmp_path, {"events.jsonl": lines(events)}))[1]
    assert [source for source, _, _ in found] == ["Event"] * 3


def test_an_object_is_of_the_type_of_the_table_that_has_its_keys(tmp_path):
    events = lines({"event_id": f"e{n}", "user": {"id": 9000 + n % 7}} for n in range(30))
    users = table("user_id,name", ((9000 + n, f"user {n}") for n in range(10)))
    graph = built(tmp_path, {"events.jsonl": events, "web_users.csv": users})
    assert schema(graph) == ({"Event": 30, "WebUser": 10}, {("Event", "HAS_WEB_USER", "WebUser"): 30})


@pytest.mark.parametrize(
    ("nodes", "type", "types"), [("c{}", "Customer", {"Customer": 9}), ("{}", "Vertex", {"Customer": 9, "Vertex": 4})]
)
def test_a_graph_files_vertices_join_the_table_that_has_their_keys(tmp_path, nodes, type, types):
    write(tmp_path / "in", {"customers.csv": table("id,name", ((nodes.format(n), f"person {n}") for n in range(9)))})
    nx.write_graphml(nx.path_graph([nodes.format(n) for n in range(4)]), tmp_path / "in/referrals.graphml")
    assert schema(built(tmp_path, {})) == (types, {(type, "EDGE", type): 3})


@pytest.mark.parametrize("name", ["follows/follows_2025-03-0{}.csv", "follows/2025-03-0{}.csv", "follows/part-{}.csv"])
def test_the_first_nights_file_stands_for_the_later_ones(tmp_path, name):
    guessed(tmp_path, {name.format(1): "source,target\nann,bob\nbob,cy\n"})
    write(tmp_path / "in", {name.format(2): "source,target\ncy,di\n"})
    assert len(graphbuilder_ops.build(tmp_path / "graph.yaml").edges()) == 3


@pytest.mark.parametrize("name", ["follows_{}.csv", "follows/day={}/part.csv"])
def test_no_glob_takes_in_a_file_that_was_not_given(tmp_path, name):
    write(tmp_path, {name.format(n): f"source,target\nann,bob{n}\nbob,cy{n}\n" for n in range(3)})
    init([str(tmp_path / name.format(n)) for n in range(2)], str(tmp_path / "graph.yaml"))
    assert len(graphbuilder_ops.build(tmp_path / "graph.yaml").edges()) == 4


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_advice_for_a_file_in_another_encoding_works(tmp_path, encoding):
    write(tmp_path / "in", {"shops_3.csv": "id,name\n1,bäck\n".encode(encoding), "shops_2.csv": "id,name\n2,café\n"})
    write(tmp_path / "in", {"links.csv": "source,target\nx,y\n"})
    comments = init([str(tmp_path / "in")]).replace("\n  #", "")
    advised = dict(re.findall(r"--encoding (\S+)=([\w-]+)", comments))
    init([str(tmp_path / "in")], str(tmp_path / "graph.yaml"), advised)
    assert sorted(graphbuilder_ops.build(tmp_path / "graph.yaml").vertices("Shop")["name"].to_pylist()) == [
        "bäck",
        "café",
    ]
    with fails("none of the files is shop.csv"):
        init([str(tmp_path / "in")], None, {"shop.csv": encoding})


def test_one_odd_file_stops_no_other(tmp_path):
    odd = {
        "cut.parquet": b"PAR1",
        "old.csv": "id,name\n1,café\n".encode("cp1252"),
        "ragged.csv": "a,b\n1,2,3,4\n5\n",
        "cut.json": '[{"id": 1',
        "cut.csv.gz": b"\x1f\x8b\x08",
        "book.xlsx": b"PK no",
        "photo.png": b"\x89PNG\0",
        "empty.csv": "",
        "lake/_delta_log/0.json": "{",
    }
    write(tmp_path / "in", odd)
    (tmp_path / "in/gone.csv").symlink_to("nowhere")
    text = guessed(tmp_path, {"users.csv": USERS, "posts.csv": POSTS})
    assert all(f"Left out: in/{name.partition('/')[0]}" in text for name in [*odd, "gone.csv"])
    assert schema(graphbuilder_ops.build(tmp_path / "graph.yaml"))[0] == {"Post": 30, "User": 20}
    with fails("no table here", "not UTF-8"):
        init([str(tmp_path / "in/old.csv")])


def test_a_graph_file_a_delta_table_and_an_earlier_graph_in_the_folder(tmp_path):
    deltalake.write_deltalake(tmp_path / "in/towns", pa.table({"id": [1, 2], "name": ["Ayr", "Ely"]}))
    nx.write_graphml(nx.path_graph(3), tmp_path / "in/path.graphml")
    graphbuilder_ops.build({"as": "edges", "sources": {"input": tmp_path / "in/path.graphml"}}, out=tmp_path / "in/old")
    graph = built(tmp_path, {})
    assert schema(graph) == ({"Town": 2, "Vertex": 3}, {("Vertex", "EDGE", "Vertex"): 2})
    assert not graph.manifest.edge_types["EDGE"].directed


SHOP = """
CREATE TABLE staff (num integer PRIMARY KEY, name text, chief integer REFERENCES staff);
CREATE TABLE shelves (aisle integer, slot integer, staff_id integer, PRIMARY KEY (aisle, slot));
CREATE TABLE goods (code text PRIMARY KEY, s integer, a integer, FOREIGN KEY (s, a) REFERENCES shelves (slot, aisle));
CREATE TABLE sales (who integer REFERENCES staff (num), what text REFERENCES goods, quantity integer,
    PRIMARY KEY (who, what));
CREATE TABLE "lost goods" (id integer PRIMARY KEY, what text REFERENCES goods);
INSERT INTO staff VALUES (1, 'Ann', NULL), (2, 'Bob', 1);
INSERT INTO shelves VALUES (1, 2, 1), (2, 1, 1), (1, 3, 2);
INSERT INTO goods VALUES ('tea', 3, 1), ('jam', 1, 2);
INSERT INTO sales VALUES (1, 'tea', 5), (2, 'tea', 7)
"""


def require_shop(folder, path):
    assert "staff_id of shelves may hold keys of Staff, but the database does not declare it" in guessed(
        folder, {}, path
    )
    graph = graphbuilder_ops.build(folder / "graph.yaml")
    assert schema(graph) == (
        {"Good": 2, "LostGood": 0, "Shelf": 3, "Staff": 2},
        {("Staff", "HAS_CHIEF", "Staff"): 1, ("Good", "HAS_SHELF", "Shelf"): 2, ("Staff", "SALES", "Good"): 2},
    )
    assert edges(graph, "weight", type="SALES") == [("1", "tea", 5), ("2", "tea", 7)]


def test_sqlites_declared_keys(tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.executescript(SHOP)
    require_shop(tmp_path, str(tmp_path / "shop.db"))


def test_postgres_declared_keys(tmp_path, postgres, monkeypatch):  # noqa: F811
    run_sql(postgres, "CREATE DATABASE keys")
    uri = postgres.removesuffix("postgres") + "keys"
    for statement in SHOP.split(";"):
        run_sql(uri, statement)
    with fails("PGPASSWORD"):
        init([uri])
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    require_shop(tmp_path, uri.replace(f":{PASSWORD}", ""))
