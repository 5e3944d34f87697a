import re

from graphbuilder_ops.extractors import Edge, Vertex


def links(note):
    """A note links to each [[name]] in its text."""
    source = Vertex("Note", note["id"].removesuffix(".md"), words=len(note["text"].split()))
    yield source
    for name in re.findall(r"\[\[(.+?)\]\]", note["text"]):
        yield Edge("LINKS_TO", source, Vertex("Note", name))
