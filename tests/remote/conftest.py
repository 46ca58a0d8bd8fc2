import pytest


@pytest.fixture(autouse=True)
def isolated_from_real_stores(offline_environment):
    """Applies `offline_environment` to every test in this directory."""
