"""The n(z) of a 2pt file, which may be stored in another FITS or SACC file."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu._io.tables import refuse_lfs_pointer
from jaxemu.formats.sacc_files import load_sacc, read_tracers
from jaxemu.lensing.redshifts import RedshiftBins

_MAX_LISTED_NAMES = 8  # A file may hold a thousand realisations of its n(z).


class RedshiftFile(NamedTuple):
    """A file of n(z), and the options with which CosmoSIS loads it."""

    path: PathLike
    samples: Sequence[str] = ()
    """The samples to load, in lower case, with or without "nz_". Empty for all of them."""
    upsampling: int = 1


class Kernel(NamedTuple):
    """The n(z) that a 2pt file asks for."""

    name: str
    bin_count: int


class _Sample(NamedTuple):
    bin_count: int
    load: Callable[[], RedshiftBins]


def read_kernels(
    kernels: Mapping[str, Kernel], files: Sequence[RedshiftFile], *, is_chosen: bool
) -> dict[str, RedshiftBins]:
    """Read the n(z) of the kinds "source" and "lens" that `kernels` has.

    Args:
        kernels: The name and the number of bins of each kind's n(z).
        files: The files to search.
        is_chosen: Whether the user chose `files`. A sample then need not have the kernel's name, if
            it is the only one with that number of bins.

    Raises:
        ValueError: No sample fits a kernel, or several do.
    """
    with ExitStack() as stack:
        samples: dict[str, _Sample] = {}
        for file in files:
            samples |= {
                name: sample
                for name, sample in _list_samples(file, stack).items()
                if not file.samples or {name, name.removeprefix("nz_")} & set(file.samples)
            }
        names = {kind: _select(kind, x, samples, is_chosen) for kind, x in kernels.items()}
        if len(set(names.values())) < len({kernel.name for kernel in kernels.values()}):
            raise ValueError(f"its sources and lenses cannot both have the n(z) {names['lens']}")
        return {kind: samples[name].load() for kind, name in names.items()}


def _select(kind: str, kernel: Kernel, samples: Mapping[str, _Sample], is_chosen: bool) -> str:
    if kernel.name in samples:
        return kernel.name
    other_kind = "lens" if kind == "source" else "source"
    fitting = [name for name, sample in samples.items() if sample.bin_count == kernel.bin_count]
    names = [name for name in fitting if name.startswith(kernel.name)]
    if is_chosen and not names:
        names = [name for name in fitting if other_kind not in name]
    if len(names) != 1:
        raise ValueError(
            f"it needs the {kind} n(z) {kernel.name} with {kernel.bin_count} bins, but those found"
            f" are: {', '.join(list(samples)[:_MAX_LISTED_NAMES]) or 'none'}. Pass a file that has"
            " it as nz_file, or the bins themselves as sources or lenses."
        )
    return names[0]


def _list_samples(file: RedshiftFile, stack: ExitStack) -> dict[str, _Sample]:
    """The samples in `file`, which can be loaded until `stack` closes."""
    refuse_lfs_pointer(file.path)
    with add_file_error_context(file.path, "a FITS or SACC file of n(z)"):
        if not h5py.is_hdf5(file.path):
            fits = optional_import("astropy.io.fits", "files")
            hdus = stack.enter_context(fits.open(Path(file.path)))
            tables = [x for x in hdus if x.header.get("NZDATA") or x.name.upper()[:3] == "NZ_"]
            if not any("SACCTYPE" in hdu.header for hdu in hdus):
                return {
                    table.name.lower(): _Sample(
                        _count_bins(table), partial(_read_table, table, file.upsampling)
                    )
                    for table in tables
                }
        groups: dict[str, list[Any]] = {}
        for name, tracer in load_sacc(file.path).tracers.items():
            if hasattr(tracer, "nz"):
                groups.setdefault("nz_" + re.sub(r"_?\d+$", "", name).lower(), []).append(tracer)
        return {name: _Sample(len(x), partial(read_tracers, x)) for name, x in groups.items()}


def _count_bins(table: Any) -> int:
    # The header is read in place of the columns, which are slow to build for a thousand tables.
    names = set(table.header["TTYPE*"].values())  # Some public files repeat every card.
    return sum(bool(re.fullmatch(r"BIN\d+", name, re.IGNORECASE)) for name in names)


def _read_table(table: Any, upsampling: int) -> RedshiftBins:
    """The samples that CosmoSIS's load_nz_fits passes on."""
    z = table.data["Z_MID"]
    n = np.array([table.data[f"BIN{index + 1}"] for index in range(_count_bins(table))])
    if upsampling > 1:
        z = np.linspace(0, table.data["Z_HIGH"][-1], upsampling * len(z))
        n = np.pad(n, ((0, 0), (1, 0)))[:, np.searchsorted(table.data["Z_LOW"], z, "right")]
    if z[0] > 1e-8:
        z, n = np.pad(z, (1, 0)), np.pad(n, ((0, 0), (1, 0)))
    return RedshiftBins(z, n)
