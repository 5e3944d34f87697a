"""Which code this is."""

import functools
import hashlib
from pathlib import Path

RELEASE = "0.1.0"
_PACKAGES = ("graphbuilder_engine", "linalg_ops", "graphbuilder_ops")


@functools.cache
def code_version() -> str:
    """The release and a digest of the source, so that edited code never reuses the output of older code."""
    digest, root = hashlib.sha256(), Path(__file__).parent.parent
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{RELEASE}+{digest.hexdigest()[:12]}"
