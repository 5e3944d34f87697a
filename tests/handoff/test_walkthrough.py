from tests.handoff.test_neo4j import database, server  # noqa: F401 - fixtures
from tests.walkthroughs import follow_the_shops_nights


def test_the_manuals_tables_reach_neo4j_every_night(tmp_path, monkeypatch, database):  # noqa: F811
    uri, ask = database
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_DB", uri)
    follow_the_shops_nights(ask)
    written = ask("MATCH ()-[bought:BOUGHT]->() RETURN bought.key, bought._snapshot ORDER BY bought.key")
    assert written == [["o1", 1], ["o2", 1], ["o3", 1], ["o4", 2], ["o5", 3]]  # each night wrote only its own
