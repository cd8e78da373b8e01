from tests.worker.conftest import compact, rife  # noqa: F401
