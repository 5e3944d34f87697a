import importlib.util

import pytest

from tests.ops.sources.documents.ready import build_as
from tests.support import ROOT, edges, fails, missing, vertices

NEWS = (
    "The mayor visited Paris. The mayor visited a small\nbakery.\n\nShe thanked the central bank, and the new minister."
)


@pytest.fixture
def model():
    if importlib.util.find_spec("en_core_web_sm"):
        return "en_core_web_sm"
    folders = [*(ROOT / ".tools/spacy").glob("**/en_core_web_sm-*/config.cfg")]
    return str(folders[0].parent) if folders else missing("needs spaCy's en_core_web_sm; see docs/documents.md")


def test_phrases_meet_their_contexts_and_start_from_the_seeds(tmp_path, model):
    files = {"a.txt": NEWS, "b.txt": "The mayor visited Paris."}
    graph = build_as(tmp_path, "noun-context", files, model=model, window=1, seeds={"thing": ["Paris"]})
    assert set(edges(graph, "weight")) == {
        ("mayor", "_ visited", 3),
        ("paris", "visited _", 2),
        ("small bakery", "visited _", 1),
        ("central bank", "thanked _", 1),
        ("new minister", "and _", 1),
    }
    assert {phrase: tuple(it.values()) for phrase, it in vertices(graph, "Phrase").items()} == {
        "mayor": (1, 0, 0, 0, True),
        "paris": (0, 0.5, 0, 0.5, True),
        "central bank": (0, 0, 1, 0, True),
        "new minister": (0.625, 0.125, 0.125, 0.125, False),
        "small bakery": (0.25, 0.25, 0.25, 0.25, False),
    }


def test_a_missing_model_says_how_to_get_it(tmp_path):
    with fails("python -m spacy download xx_absent"):
        build_as(tmp_path, "noun-context", {"a.txt": NEWS}, model="xx_absent")
