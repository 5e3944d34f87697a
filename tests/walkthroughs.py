"""Following a walk-through of the manual as its reader would."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from graphbuilder_ops.cli.commands import app
from tests.support import ROOT, write

PAGES = ["tables-to-neo4j.md", "documents-to-topics.md", "graph-to-predictions.md"]
_STEP = re.compile(
    r"(?:Save this as `(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```"
    r"|^    graphbuilder (?P<command>[^\n]*)",
    re.MULTILINE | re.DOTALL,
)


class Reader:
    """It works in the current folder. A block of text after a command is output, in which ... stands for anything."""

    def __init__(self, page):
        self.text = (ROOT / "docs" / page).read_text()
        self.cypher, self._printed, self._names = None, "", {}

    def read_until(self, heading=None):
        """Carry out the steps above the heading."""
        done, found, self.text = self.text.partition(f"\n## {heading}\n")
        assert found or not heading
        for step in _STEP.finditer(done):
            if step["file"]:
                write(Path(), {step["file"]: step["text"]})
            elif step["command"]:
                result = CliRunner().invoke(app, shlex.split(step["command"], comments=True))
                assert bool(result.exit_code) == step["command"].endswith("# fails"), (result.output, result.exception)
                self._printed = result.output + str(result.exception or "")
            elif step["language"] == "python":
                exec(step["text"], self._names)
            elif step["language"] == "cypher":
                self.cypher = step["text"]
            elif step["language"] == "text":
                for line in step["text"].splitlines():
                    pattern = ".*".join(map(re.escape, line.split("...")))
                    assert re.search(pattern, self._printed), (line, self._printed)


def follow_the_shops_nights(ask):
    """`ask` runs Cypher on the database that SHOP_DB names."""
    reader = Reader("tables-to-neo4j.md")
    reader.read_until("The second night")
    assert ask(reader.cypher) == [["Kettle", 1, 1], ["Teapot", 2, 3]]
    reader.read_until("A bad night")
    assert ask(reader.cypher) == [["Kettle", 2, 5], ["Teapot", 2, 3]]
    reader.read_until("The correction")
    assert ask(reader.cypher) == [["Kettle", 2, 5], ["Teapot", 2, 3]]
    reader.read_until()
    assert ask(reader.cypher) == [["Kettle", 3, 7], ["Teapot", 2, 3]]
