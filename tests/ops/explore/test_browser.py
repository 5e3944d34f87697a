"""The page and the report, in a real browser."""

import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

import graphbuilder_ops
from tests.browser import PHONE, is_as_narrow_as_the_window, opened, photograph, serving
from tests.ops.explore.conftest import CUSTOMER, MARKUP, PRODUCT
from tests.support import build_edges


def shows(page, title):
    page.get_by_role("heading", level=1, name=title).wait_for()
    page.locator("main[aria-busy=false]").wait_for()


def card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", level=2, name=title))


def drawn(page):
    """{key: node}"""
    nodes = page.locator(".canvas").evaluate("canvas => canvas.network.body.data.nodes.get().map(({title, ...n}) => n)")
    return {node["vertex"]["key"] if "vertex" in node else node["name"]: node for node in nodes}


def click_dot(page, node):
    place = "({network}, id) => (network.focus(id), network.canvasToDOM(network.getPosition(id)))"
    page.locator(".canvas").click(position=page.locator(".canvas").evaluate(place, node["id"]))


def address(server, **vertex):
    return f"{server.url}#/vertex?{urlencode(vertex)}"


def test_forrest_gump_is_found_with_its_neighbours_and_similar_films(browser, movielens):
    with serving(movielens) as server, opened(browser, server.url) as page:
        shows(page, "movielens")
        assert server.token not in page.url
        assert set(drawn(page)) == {"Genre", "Movie", "Tag", "User"}
        photograph(page, "overview")
        page.get_by_role("searchbox").fill("forrest gump")
        shows(page, "Matches for")
        photograph(page, "search")
        page.get_by_role("link", name="Forrest Gump (1994)").click()
        shows(page, "Forrest Gump (1994)")
        photograph(page, "vertex")
        assert sorted(card(page, "IN_GENRE").get_by_role("link").all_inner_texts()) == [
            "Comedy",
            "Drama",
            "Romance",
            "War",
        ]
        nearest = graphbuilder_ops.similar(movielens, 356, type="Movie", among="Movie")["key"].to_pylist()
        titles = dict(zip(*movielens.vertices("Movie").select(["key", "title"]).to_pydict().values(), strict=True))
        assert card(page, "Similar").get_by_role("link").all_inner_texts() == [titles[key] for key in nearest]

        first = card(page, "RATED").locator("li a").all_inner_texts()
        card(page, "RATED").get_by_role("link", name="Next").click()
        page.get_by_text("21 to 40 of 329").wait_for()
        second = card(page, "RATED").locator("li a").all_inner_texts()
        assert len({*first, *second}) == 40
        page.go_back()
        page.get_by_text("1 to 20 of 329").wait_for()
        shows(page, "Forrest Gump")

        before = drawn(page)
        click_dot(page, before["War"])
        shows(page, "War")
        assert set(before) < set(grown := drawn(page))
        page.get_by_label("Colour by").select_option("rank")
        page.locator(".ramp").wait_for()
        shows(page, "War")
        assert len({node["color"] for node in drawn(page).values()}) > 20
        photograph(page, "coloured")

        other = page.context.new_page()  # the address holds all of it
        other.goto(page.url)
        shows(other, "War")
        assert set(drawn(other)) == set(grown) and other.get_by_label("Colour by").input_value() == "rank"


def test_a_dark_phone(browser, movielens):
    with (
        serving(movielens) as server,
        opened(browser, address(server, key="Forrest Gump"), PHONE, color_scheme="dark") as page,
    ):
        shows(page, "Forrest Gump")
        photograph(page, "phone", whole=True)
        assert is_as_narrow_as_the_window(page)
        ink, paper = page.locator("body").evaluate(
            "b => ['color', 'background-color'].map(n => getComputedStyle(b)[n])"
        )
        assert min(map(int, re.findall(r"\d+", ink))) > 200 and max(map(int, re.findall(r"\d+", paper))) < 40
        pixels = """canvas => { const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return data.filter((red, at) => at % 4 == 0 && red > 200 && data[at + 2] > 200).length }"""
        assert page.locator("canvas").evaluate(pixels) > 500  # the labels are light too


def test_the_keyboard_alone_walks_the_graph_and_its_history(browser, tmp_path):
    build_edges(tmp_path, "e.csv", "src,dst\nann,bob\nbob,gone\n")
    graph = build_edges(tmp_path, "e.csv", "src,dst\nann,bob\nbob,cy\n")

    def choose(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText") == name:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}")

    with serving(graph) as server, opened(browser, server.url) as page:
        shows(page, "spec")
        page.keyboard.press("/")
        page.keyboard.type("ann\n")
        shows(page, "Matches for")
        for name in ("ann", "bob"):
            choose(name)
            shows(page, name)
            assert page.evaluate("document.activeElement.tagName") == "H1"
        assert set(drawn(page)) == {"ann", "bob", "cy"}
        for name in ("History", "What changed"):
            choose(name)
            shows(page, name)
        photograph(page, "changes")
        assert card(page, "added").get_by_role("link").all_inner_texts() == ["cy"]
        choose("gone")
        shows(page, "gone")
        assert "snapshot 1" in page.locator("header").inner_text()


def test_graphs_of_no_edge_and_of_one(browser, tmp_path):
    with serving(build_edges(tmp_path, "e.csv", "src,dst\n")) as server, opened(browser, server.url) as page:
        page.get_by_text("0 vertices and 0 edges").wait_for()
        page.get_by_role("searchbox").fill("a")
        page.get_by_text("No key or name matches.").wait_for()
        build_edges(tmp_path, "e.csv", "src,dst\na,b\n")
        page.get_by_role("link", name="Overview").click()
        page.get_by_text("2 vertices and 1 edge,").wait_for()
        card(page, "Best connected").get_by_role("link", name="a").click()
        page.get_by_text("2 vertices and 1 link.").wait_for()
        page.evaluate("location.hash = '#/vertex?key=nobody'")
        assert "has no vertex 'nobody'" in page.get_by_role("alert").inner_text()


def runs_left_to_right(cell):
    lefts = cell.evaluate("cell => [...cell.querySelectorAll('bdi')].map(name => name.getBoundingClientRect().left)")
    return len(lefts) > 1 and lefts == sorted(lefts)


def test_forty_types_markup_and_right_to_left_names(browser, odd):
    with serving(odd) as server, opened(browser, server.url) as page:
        shows(page, "odd")
        photograph(page, "odd-overview")
        assert len({node["color"] for node in drawn(page).values()}) == 40
        assert runs_left_to_right(page.get_by_role("row").filter(has_text="اشترى").locator("td").last)
        page.goto(address(server, type=MARKUP, key="hub"))
        shows(page, "hub")
        page.get_by_role("link", name=f"{MARKUP} 0").click()
        shows(page, f"{MARKUP} 0")
        photograph(page, "odd-vertex")
        assert MARKUP in page.get_by_label("Legend").inner_text() and not page.locator("img").count()
        page.set_viewport_size(PHONE)
        assert is_as_narrow_as_the_window(page)


def test_without_the_token_the_page_shows_no_data(browser, odd):
    with serving(odd) as server, opened(browser, server.url.partition("?")[0]) as page:
        assert "needs its token" in page.get_by_role("alert").inner_text()
        assert "odd" not in page.content()


@pytest.mark.parametrize("name", ["movielens", "odd"])
def test_the_report_can_be_read_on_a_phone_and_by_keyboard(browser, name, request, tmp_path):
    url = Path(graphbuilder_ops.report(request.getfixturevalue(name), tmp_path / "report.html")).as_uri()
    with opened(browser, url) as page:
        photograph(page, f"report-{name}", whole=True)
        if name == "odd":
            cell = page.locator("td").filter(has_text=f"{CUSTOMER} → {PRODUCT}").first
            assert runs_left_to_right(cell)
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        photograph(page, f"report-{name}-phone", whole=True)
        assert is_as_narrow_as_the_window(page)
        sizes = """texts => texts.filter(text => text.getBoundingClientRect().width)
            .map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a)"""
        assert min(page.locator("svg text").evaluate_all(sizes)) >= 11
        broken = """cells => cells.filter(cell => /^\\w{2,20}$/.test(cell.textContent)).filter(cell => {
            const range = new Range(); range.selectNodeContents(cell);
            return range.getClientRects().length > 1 }).length"""
        assert page.locator("td bdi, th").evaluate_all(broken) == 0
        figures = card(page, "Degree distribution")
        figures.locator("summary").focus()
        page.keyboard.press("Enter")
        assert figures.locator("td").first.is_visible()
