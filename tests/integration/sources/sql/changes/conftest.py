from tests.integration.follow.conftest import family  # noqa: F401
