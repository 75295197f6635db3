import pytest

from jaxemu.emulation import generate
from tests.emulation.simulators import DESIGN, VALIDATION_DESIGN, WAVE


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wave")
    generate(WAVE, DESIGN, directory / "training", derivatives=True, chunk_size=300)
    generate(WAVE, VALIDATION_DESIGN, directory / "validation", derivatives=True, chunk_size=300)
    return directory
