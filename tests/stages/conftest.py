from tests.plugin.conftest import blend, compact, models, no_workers_left, rife  # noqa: F401
