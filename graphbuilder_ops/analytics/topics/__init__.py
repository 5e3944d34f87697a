"""The topics of a document-word graph."""

import textwrap
from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.base import Warm
from graphbuilder_ops.analytics.bipartite import Bipartite, Strength, matrix_text, suggested_edges
from graphbuilder_ops.reports import Panel, Subject
from graphbuilder_ops.reports.drawing import draw, word_cloud
from graphbuilder_ops.store.results import Result

_SHOWN_TOPICS = 50
_CLOUD_WORDS = 6000  # in all clouds together
_FAINTEST = 0.01  # of a topic's likeliest word; the smallest legible type would overstate a rarer one


class Topics(Bipartite):
    """Find the topics of a document-word graph by LDA. It reads `count` where tabulation has replaced the weight."""

    topics: Annotated[int, Field(ge=1, le=4096)]
    """How many topics."""
    words: Annotated[int, Field(ge=1, le=1000)] = 30
    """How many of each topic's words the summary lists."""
    iterations: Annotated[int, Field(ge=1)] = 500
    """Sweeps over all words. A warm run makes fewer if few documents are new."""
    alpha: Strength | None = None
    """The prior count of each topic in a document. By default each topic learns its own."""
    beta: Strength = 0.01
    """The prior count of each word in a topic."""
    sync_every: Annotated[int, Field(ge=1)] = 5
    """Sweeps that a task makes before the tasks share their counts."""
    warm: Warm = True

    positional = "topics"
    panel_title = "Word clouds (documents, words)"

    @classmethod
    def suggested(cls, subject: Subject) -> list[str] | None:
        return (options := suggested_edges(subject, "document", "word", True)) and ["--topics", "20", *options]

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        lines = [f"counts     {found['tokens']:,} words, from the {found['weight']} of {matrix_text(found)}"]
        for number, topic in enumerate(found["topics"][:_SHOWN_TOPICS]):
            lines.append(
                f"{number:>3} {topic['share']:6.1%} {textwrap.shorten(' '.join(topic['words']), 86, placeholder='')}"
            )
        if (more := len(found["topics"]) - _SHOWN_TOPICS) > 0:
            lines.append(f"and {more:,} more, which `graphbuilder show --json` lists")
        return "\n".join(lines)

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary["topics"]
        most = min(40, max(3, _CLOUD_WORDS // len(found)))
        clouds = []
        for number, topic in enumerate(found):
            chances = [
                chance for chance in topic["probabilities"][:most] if chance >= _FAINTEST * topic["probabilities"][0]
            ]
            cloud = word_cloud(topic["words"][: len(chances)], chances)
            clouds.append((f"Topic {number}: {topic['share']:.1%} of the words", cloud))
        note = (
            f"Groups of words that occur together, found among {result.summary['tokens']:,} words (by LDA). "
            "The likelier a word is in a topic, the larger."
        )
        return Panel("Topics", draw("gallery", clouds), note, wide=True)
