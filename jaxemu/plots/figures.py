"""What the plots share."""

from collections.abc import Iterable, Sequence, Sized

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from jaxemu._io.files import PathLike, atomic_path


def require_entries(name: str, entries: Sized) -> None:
    """Raise a `ValueError` if the argument `name` has no `entries`."""
    if not entries:
        raise ValueError(f"{name} is empty, so there is nothing to plot.")


def save_figure(figure: Figure, path: PathLike | None) -> Figure:
    """`figure`, after writing it to `path` if there is one."""
    if path is not None:
        with atomic_path(path) as temporary_path:
            figure.savefig(temporary_path, bbox_inches="tight", dpi=110)
    return figure


def add_plain_legend(figure: Figure, artists: Sequence[Artist], labels: Iterable[str]) -> None:
    """A legend that shows the user's labels as they are, and not as LaTeX."""
    legend = figure.legend(artists, list(labels), loc="outside upper right", ncols=4)
    for text in legend.get_texts():
        text.set_parse_math(False)
