from tests.ops.analytics.conftest import usual_blocks  # noqa: F401
