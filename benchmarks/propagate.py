"""How often `propagate` names the type that a corpus's annotators gave a phrase. docs/programs.md has the figures.

usage: propagate.py DATA_FOLDER SPACY_MODEL

Each corpus becomes a noun-context graph of its own, from its text alone and the built-in seeds. A phrase is scored if
it is no seed and is spelled as a mention is. Its truth is its mentions' commonest type, and no answer is a wrong one.
"""

import gzip
import itertools
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import graphbuilder_ops

CORPORA = {
    "re3d-test": ["re3d/re3d-test.conll"],
    "re3d": ["re3d/re3d-train.conll.gz", "re3d/re3d-test.conll"],
    "wikigold": ["wikigold/wikigold.conll.txt.gz"],
}
TAGS = {
    "person": ("Person", "PER"),
    "place": ("Location", "LOC"),
    "organisation": ("Organisation", "ORG"),
    "thing": ("Weapon", "MilitaryPlatform", "DocumentReference", "Money", "MISC"),
}


def sentences(files: list[Path]) -> list[list[list[str]]]:
    """Each is a list of [token, tag]."""
    data = b"\n\n".join(gzip.decompress(it.read_bytes()) if it.suffix == ".gz" else it.read_bytes() for it in files)
    rows = [line.split() for line in data.decode().splitlines() if not line.startswith("-DOCSTART-")]
    return [[row for row in group if len(row) == 2] for filled, group in itertools.groupby(rows, bool) if filled]


def truth(tagged: list[list[list[str]]]) -> dict[str, str]:
    types, votes = {tag: name for name, tags in TAGS.items() for tag in tags}, defaultdict(Counter)
    for sentence in tagged:
        starts = itertools.accumulate(tag.startswith("B-") for _, tag in sentence)
        for (_, tag), run in itertools.groupby(zip(starts, sentence, strict=True), lambda it: (it[0], it[1][1][2:])):
            words = [token.lower() for _, (token, _) in run]
            if tag in types:
                votes[" ".join(words[words[0] in ("the", "a", "an") :])][types[tag]] += 1
    return {phrase: counts.most_common(1)[0][0] for phrase, counts in votes.items()}


def build(tagged: list[list[list[str]]], model: str, folder: Path) -> graphbuilder_ops.Graph:
    (folder / "text.cor").write_text("".join(" ".join(token for token, _ in it) + "\n" for it in tagged))
    spec = {
        "name": "nouns",
        "as": "noun-context",
        "sources": {"input": {"path": str(folder / "text.cor"), "model": model}},
    }
    return graphbuilder_ops.build(spec, out=folder / "graph")


def scores(graph: graphbuilder_ops.Graph, expected: dict[str, str]) -> dict[str, float]:
    graphbuilder_ops.propagate(graph)
    graphbuilder_ops.propagate(graph, words=False, name="plain")
    labels, plain = (graph.result(name)["label"].to_pylist() for name in ("propagate", "plain"))
    scored = [it for it in graph.vertices("Phrase").to_pylist() if it["key"] in expected and not it["seed"]]
    commonest = Counter(expected[it["key"]] for it in scored).most_common(1)[0][0]
    unhinted = [it for it in scored if len({it[name] for name in TAGS}) == 1]

    def accuracy(phrases: list[dict], guess) -> float:
        return round(sum(guess(it) == expected[it["key"]] for it in phrases) / len(phrases), 3)

    return {
        "phrases": len(scored),
        "propagate": accuracy(scored, lambda it: labels[it["id"]]),
        "--no-words": accuracy(scored, lambda it: plain[it["id"]]),
        "commonest type": accuracy(scored, lambda it: commonest),
        "last word alone": accuracy(scored, lambda it: None if it in unhinted else max(TAGS, key=it.get)),
        "unanswered": round(sum(labels[it["id"]] is None for it in scored) / len(scored), 3),
    }


if __name__ == "__main__":
    for name, files in CORPORA.items():
        tagged = sentences([Path(sys.argv[1]) / "news" / file for file in files])
        with tempfile.TemporaryDirectory() as folder:
            print(name, scores(build(tagged, sys.argv[2], Path(folder)), truth(tagged)), flush=True)
