"""What `transform.resolve` and `transform.project` found, as the manifest has it."""

from pydantic import BaseModel, ConfigDict, Field


class _Finding(BaseModel):
    model_config = ConfigDict(defer_build=True)


class SharedValue(_Finding):
    properties: list[str]
    value: str
    vertices: int


class Resolved(_Finding):
    members: int = 0
    """The vertices that were merged with another."""
    vertices: int = 0
    """The vertices that those became."""
    largest: int = 0
    overshared: int = 0
    """The values that matched nothing, since more than `max_shared` vertices have them."""
    examples: list[SharedValue] = Field(default_factory=list)
    """The most frequent of those."""

    def describe(self, type: str) -> list[str]:
        lines = [f"Resolved {self.members:,} {type} vertices into {self.vertices:,}"]
        lines[0] += f", of at most {self.largest:,} members." if self.members else "."
        if self.overshared:
            shown = (f"{' and '.join(own.properties)} {own.value!r} ({own.vertices:,})" for own in self.examples)
            lines.append(
                f"{self.overshared:,} value(s) matched nothing, as over max_shared {type} vertices have them: "
                f"{', '.join(shown)}."
            )
        return lines


class Projected(_Finding):
    pairs: int
    """One for each two vertices and each neighbour that they share. The projection's cost grows with it."""
    edges: int
    skipped_neighbours: int
    """Those over `max_degree`."""

    def describe(self, type: str) -> list[str]:
        skipped = f" {self.skipped_neighbours:,} neighbour(s) are over max_degree." if self.skipped_neighbours else ""
        return [f"Projected {self.pairs:,} pairs into {self.edges:,} {type} edges.{skipped}"]
