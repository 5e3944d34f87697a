"""A package that is installed just enough for its entry points to be found."""

import os

from tests.support import ROOT, write


def install(folder, monkeypatch, entry_points, files=None):
    """`entry_points` is {group: {name: place}}. The examples are importable, here and in child processes."""
    listed = "".join(
        f"[{group}]\n" + "".join(f"{name} = {place}\n" for name, place in names.items())
        for group, names in entry_points.items()
    )
    metadata = {"METADATA": "Metadata-Version: 2.1\nName: added\nVersion: 1\n", "entry_points.txt": listed}
    write(folder, {f"added-1.dist-info/{name}": text for name, text in metadata.items()} | (files or {}))
    for place in (folder, ROOT / "examples"):
        monkeypatch.syspath_prepend(place)
        monkeypatch.setenv("PYTHONPATH", str(place), prepend=os.pathsep)


def install_walks(folder, monkeypatch):
    install(folder, monkeypatch, {"graphbuilder.analyses": {"walks": "walks:Walks"}})
