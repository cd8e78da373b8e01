from tests.media.conftest import convert, models  # noqa: F401
