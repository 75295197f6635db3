import pytest

from jaxemu import inference
from tests.inference.line import POSTERIOR


@pytest.fixture(scope="session")
def chains():
    return inference.sample(POSTERIOR)
