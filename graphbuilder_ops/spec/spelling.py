"""Which spellings are one key."""

from typing import Literal

from graphbuilder_ops.spec.base import Model


class Spelling(Model):
    trim: bool | None = None
    """Strip white space around the key. With false, keys that differ only by it are kept apart without a question."""
    numeric: bool | None = None
    """Read 1.0 as 1, and 1e+05 as 100000. With false, they are kept apart without a question. 007 is never 7."""
    case: Literal["lower", "upper", "fold"] | None = None
    """Change the key's case, so that Ann and ANN are one key. `fold` is Unicode's case folding."""
