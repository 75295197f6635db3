"""`jaxemu info`: what a model file holds."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from jaxemu._io.model_file import read_model


def show_model(path: Path) -> None:
    """Print the provenance, the ranges and the measured accuracy."""
    file, console = read_model(path), Console(markup=False, highlight=False)
    numbers = sum(array.size for array in file.arrays.values())
    console.print(f"{path}: {file.architecture}, {numbers:,} numbers, seed {file.seed}")
    console.print(f"Simulator: {file.simulator}")
    if file.ranges:
        table = Table("parameter", "from", "to")
        for name, bounds in file.ranges.items():
            table.add_row(name, *(f"{bound:g}" for bound in bounds))
        console.print(table)
    caption = "Figures with no other name are of Δχ²." if "held_out" in file.accuracy else None
    table = Table("accuracy", "value", caption=caption)
    for name, value in _flatten_figures(file.accuracy):
        table.add_row(name, value)
    console.print(table)


def _flatten_figures(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in figures.items():
        if not isinstance(value, Mapping):
            yield prefix + name, f"{value:.4g}"
        elif value.keys() == {"median", "worst"}:
            yield prefix + name, f"median {value['median']:.2g}, worst {value['worst']:.2g}"
        else:
            yield from _flatten_figures(value, f"{prefix}{name}: ")
