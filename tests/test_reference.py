"""The conversion of docstrings to the API reference."""

import runpy

from tests.references import ROOT

DOCSTRING = """Compute a spectrum.

Args:
    k: Wavenumbers: in h/Mpc,
        of any shape.
    **options: Passed on.

Returns:
    P(k) in
    (Mpc/h)^3.

Raises:
    ValueError: `k` is negative.

A closing note."""


def test_sections_become_markdown_lists():
    render_docstring = runpy.run_path(str(ROOT / "docs/build_reference.py"))["render_docstring"]
    assert "\n".join(render_docstring(DOCSTRING)).split("\n\n") == [
        "Compute a spectrum.",
        "**Args:**",
        "- `k`: Wavenumbers: in h/Mpc, of any shape.\n- `**options`: Passed on.",
        "**Returns:** P(k) in (Mpc/h)^3.",
        "**Raises:**",
        "- `ValueError`: `k` is negative.",
        "A closing note.",
    ]
