import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_cloud_metadata(monkeypatch):
    """No test may look for credentials anywhere but in its own environment."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
