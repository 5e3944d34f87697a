"""The docs' commands, Python and specs are run as they stand, on small files of the names that they use."""

import bz2
import os
import random
import re
import shlex
import shutil
from glob import glob

import pytest
import typer
from typer.testing import CliRunner

import graphbuilder_ops
from docs import make_settings
from graphbuilder_ops.cli.commands import app
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.yaml_text import parse_yaml
from tests import walkthroughs
from tests.support import CASES, ROOT, build, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PLACEHOLDERS = {
    "GRAPH@A": "GRAPH@1",
    "GRAPH@ID": "GRAPH@1",
    "ID_OR_FOLDER": "1",
    "FORMAT": "json",
    "PATH_OR_URI": "graph.lbug",
    "DUMP": "ltgwiki-pages-articles.xml.bz2",
}
# These are only parsed. The suites for Spark, Airflow, Neo4j, tuning and spaCy run their like.
NEEDS_MORE = re.compile(r"--engine \w|\"spark\"|bolt://|\btune\b|propagate GRAPH|airflow|spec_dags|Operator\(")
FILMS = """
sources: {ratings: ratings.csv, movies: movies.csv, roads: roads.csv}
vertices:
  Movie: {from: movies, key: movieId, properties: {title: string, genre: {column: genres}}}
edges:
  RATED: &rated
    {from: ratings, source: {type: User, key: userId}, target: {type: Movie, key: movieId}, properties: {km: double}}
  BOUGHT: {<<: *rated, weight: rating}
  ROAD: {from: roads, source: {type: City, key: a}, target: {type: City, key: b}, properties: {km: double}}
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("docs"), random.Random(0)
    words = [f"word{a}{b}" for a in "abcdefgh" for b in "abcdefgh"]
    items = "".join(f"<item><title>{' '.join(rng.choices(words, k=20))}</title></item>" for _ in range(30))
    tables = {
        "ratings.csv": "userId,movieId,rating,km\n"
        + "".join(f"u{rng.randrange(150)},{rng.randrange(100)},{rng.randrange(1, 6)},1\n" for _ in range(2000)),
        "movies.csv": "movieId,title,genres\n" + "".join(f"{n},Film {n},{'ABC'[n % 3]}\n" for n in range(100)),
    }
    write(folder, tables | {f"data/{name}": content for name, content in tables.items()})
    write(
        folder,
        {
            "follows.csv": "who,whom\nann,bob\nann,bob\n",
            "edges.tsv": "1\t2\n",
            "ltgwiki-pages-articles.xml.bz2": bz2.compress((CASES / "wiki-redirects/dump.xml").read_bytes()),
            "notes/a.md": "See [[b]].",
            "notes/b.md": "See [[a]].",
            "news/today.rss": f'<rss version="2.0"><channel>{items}</channel></rss>',
        },
    )
    shutil.copytree(ROOT / "examples", folder / "examples")
    for roads in ("Oslo,KEY,5\n", "Oslo,KEY,5\nKEY,Bergen,7\n"):
        build(folder, FILMS, {"roads.csv": f"a,b,km\n{roads}"}, out=folder / "GRAPH")
    graphbuilder_ops.svd(folder / "GRAPH", 2)
    for name in ("movielens", "shop", "graphs/movielens", "graphs/web"):
        shutil.copytree(folder / "GRAPH", folder / name)
    (folder / "own.yaml").write_text(f"out: own\n{FILMS}")
    return folder


def examples(page):
    """(language, text), in the page's order."""
    pattern = r"^```(python|yaml)\n(.*?)^```|^    (?:uv run )?graphbuilder ([^\n]*)"
    found = re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language or "command", block or command) for language, block, command in found]


def run_command(line):
    words = shlex.split(re.sub(r" \[[^]]*\](\.\.\.)?", "", line), comments=True)
    words = [it for word in words for it in glob(word) * ("*" in word) or [PLACEHOLDERS.get(word, word)]]  # noqa: PTH207
    command = typer.main.get_command(app).commands.get(words[0])
    options = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert set(re.findall(r"--\w[\w-]*", re.split(" -- | # ", line)[0])) <= options, line
    if not NEEDS_MORE.search(line) and words[0] != "explore":  # which serves until it is stopped
        shutil.rmtree("FOLDER", ignore_errors=True)
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, (line, result.output)


def check_spec(text):
    data = parse_yaml(text, "docs")[0]
    ends = {end: {"type": "V", "key": end} for end in ("source", "target")}
    data = {"edges": {"E": {"from": "s", **ends, **data}}} if "merge" in data else data
    Spec.model_validate({"sources": {"s": "s.csv"}} | data)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name not in walkthroughs.PAGES],
    ids=lambda page: page.name,
)
def test_examples(page, prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))
    if page.name != "README.md":  # which writes its own
        os.rename("own.yaml", "graph.yaml")  # noqa: PTH104
    names = {"graphbuilder_ops": graphbuilder_ops, "graph": graphbuilder_ops.open_graph("GRAPH")}
    for language, text in examples(page):
        if language == "command":
            run_command(text)
        elif language == "yaml":
            check_spec(text)
        else:
            code = compile(text, page.name, "exec")
            if not NEEDS_MORE.search(re.sub(r"# .*", "", text)):
                exec(code, names)


def test_the_reference_is_current_and_describes_every_setting():
    text = make_settings.reference()
    assert make_settings.PAGE.read_text() == text, "run docs/make_settings.py"
    assert not re.findall(r".*\|  \|$", text, re.MULTILINE)


def test_help_lists_each_command_once_with_a_whole_line():
    lines = CliRunner().invoke(app, ["--help"], terminal_width=80).output.partition("Build a graph:")[2].splitlines()
    summaries = [line.split(maxsplit=1) for line in lines if line.startswith(" ")]
    assert sorted(name for name, _ in summaries) == sorted(typer.main.get_command(app).commands.keys())
    assert all(re.fullmatch(r"[A-Z].*[^.]\.", summary) for _, summary in summaries)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "x", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings], (target, anchor)
