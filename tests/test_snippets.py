import pytest

from tests.snippets import run_snippet

PRELUDE = "import numpy as np\nk, z = np.ones(3), np.ones(2)\n"


@pytest.mark.parametrize(
    ("template", "correct", "incorrect"),
    [
        ("x = {{'a': [k * {}]}}", "1", "np.nan"),
        ("k * {}", "1", "np.inf"),
        ("print('a', {})", "1.0", "-np.inf"),
        ("print(k.shape)  # ({},)", "3", "4"),
        ("np.outer({})  # With shape z.shape + k.shape.", "z, k", "k, z"),
        ("x = k  # {} entries.", "3", "2"),
        ("np.pi / 100  # {} per cent.", "3.14e-2", "3.15e-2"),
    ],
)
def test_an_incorrect_value_fails(template, correct, incorrect):
    run_snippet(PRELUDE + template.format(correct))
    with pytest.raises(AssertionError):
        run_snippet(PRELUDE + template.format(incorrect))
