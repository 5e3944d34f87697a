"""The panels that need only a result's summary."""

from graphbuilder_ops.reports.drawing import Axis, chart, draw, shortened, table, word_cloud
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store.lookup import vertex_files
from graphbuilder_ops.store.results import Result

_TOP = 10
_CLOUD_WORDS = 6000  # in all clouds together
_FAINTEST = 0.01  # of a topic's likeliest word; the smallest legible type would overstate a rarer one


def rank(subject: Subject, result: Result) -> Panel:
    top, labels = result.summary["top"][:_TOP], {}
    if any(file.label != "key" for file in vertex_files(subject.graph)):
        found = subject.vertices([it["key"] for it in top], "key").to_pylist()
        labels = {(it["type"], it["key"]): it["label"] for it in found}
    rows = [(labels.get((it["type"], it["key"]), it["key"]), it["type"], it["rank"]) for it in top]
    note = "By PageRank, which adds up to 1." if rows else "The graph has no vertices."
    return Panel("Top-ranked vertices", table(("Vertex", "Type", "Rank"), rows, bars=True) if rows else "", note)


def singular_values(_subject: Subject, result: Result) -> Panel:
    found = result.summary
    values, (rows, cols) = found["values"], found["shape"]
    sides = f"{found['row_type']} by {found['column_type']}" if found["row_type"] else "adjacency"
    body = chart(Axis("Number", range(1, len(values) + 1)), Axis("Singular value", values), bars=True)
    return Panel("Singular values", body, f"The largest of the {rows:,} by {cols:,} {sides} matrix.")


def components(_subject: Subject, result: Result) -> Panel:
    rows = [(f"{number}.", size) for number, size in enumerate(result.summary["largest"][:_TOP], 1)]
    kind = "strongly" if result.manifest.settings["strong"] else "weakly"
    note = f"{result.summary['components']:,} in all, {kind} connected."
    return Panel("Components", table(("Largest", "Vertices"), rows, bars=True) if rows else "", note)


def recommendations(_subject: Subject, result: Result) -> Panel:
    found = result.summary
    rows = [(it["user"], " · ".join(shortened(item, 40) for item in it["items"])) for it in found["examples"]]
    feedback = "implicit feedback" if found["implicit"] else "ratings"
    note = f"For a few users, by ALS on {found['edges']} as {feedback}."
    return Panel("Recommendations", table((found["row_type"] or "User", "Best unseen items"), rows), note)


def topics(_subject: Subject, result: Result) -> Panel:
    found = result.summary["topics"]
    most = min(40, max(3, _CLOUD_WORDS // len(found)))
    clouds = []
    for number, topic in enumerate(found):
        chances = [it for it in topic["probabilities"][:most] if it >= _FAINTEST * topic["probabilities"][0]]
        cloud = word_cloud(topic["words"][: len(chances)], chances)
        clouds.append((f"Topic {number}: {topic['share']:.1%} of the words", cloud))
    note = f"By LDA on {result.summary['tokens']:,} words. The likelier a word is in a topic, the larger."
    return Panel("Topics", draw("gallery", clouds), note, wide=True)
