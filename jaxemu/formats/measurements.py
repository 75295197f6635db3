"""Between a `Survey` and a file's list of measurements."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jaxemu._core.checks import checked_covariance, checked_data
from jaxemu.formats.angular_bins import find_edges
from jaxemu.lensing.layout import PROBE_TRACERS, Block, Observable
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.standard_layout import simplify_layout
from jaxemu.lensing.statistics.correlation_function import ARCMIN, CorrelationFunction
from jaxemu.lensing.survey import Survey

ARCMIN_PER_UNIT = {"arcmin": 1.0, "deg": 60.0, "rad": 1 / ARCMIN, "arcsec": 1 / 60}

_MAX_ASYMMETRY = 0.02  # KiDS-1000's published correlations differ by 0.017 across the diagonal.


class Measurement(NamedTuple):
    """One number in a file. Bins count from 1, with the lens first; angles are in arcmin."""

    probe: str
    first: int
    second: int
    theta: float
    value: float
    row: int
    """In the file's covariance."""
    edges: tuple[float, float] | None = None
    kept: bool = True

    @property
    def block(self) -> Block:
        """The probe and the bin pair, with the lower of two bins of one sample first."""
        pair = self.first, self.second
        return Block(self.probe, *(pair if self.probe == "gamma_t" else sorted(pair)))


def assemble_survey(
    measurements: Sequence[Measurement],
    covariance: np.ndarray | None,
    sources: RedshiftBins | None,
    lenses: RedshiftBins | None,
    theta_edges: Sequence[float] | None,
) -> Survey:
    """Build the survey with exactly these entries, ordered by probe, bin pair and angle."""
    if not measurements:
        raise ValueError("it has no xi_plus, xi_minus, gamma_t or w in real space")
    theta = checked_data("the angle", [x.theta for x in measurements], (len(measurements),))
    if theta.min() <= 0:
        raise ValueError(f"it has the angle {theta.min():g}, but angles must be positive")
    checked_data("the data", [x.value for x in measurements], theta.shape)
    points = sorted(measurements, key=lambda x: ([*PROBE_TRACERS].index(x.probe), x.block, x.theta))
    blocks = [list(block) for _, block in groupby(points, lambda x: x.block)]
    all_edges = _find_block_edges(blocks) if theta_edges is None else [theta_edges] * len(blocks)
    statistics = map(_create_statistic, blocks, all_edges, strict=True)
    observables = []
    for statistic, group in groupby(zip(statistics, blocks, strict=True), lambda x: x[0]):
        pairs = [block[0].block[1:] for _, block in group]
        observables.append(
            Observable(statistic.kind, statistic, PROBE_TRACERS[statistic.kind], pairs)
        )
    if covariance is not None:
        rows = [x.row for x in points]
        selected = np.asarray(covariance)[np.ix_(rows, rows)]
        covariance = checked_covariance("the covariance", selected, len(rows), _MAX_ASYMMETRY)
    survey = Survey(
        sources=sources,
        lenses=lenses,
        observables=observables,
        data=np.array([x.value for x in points]),
        mask=np.array([x.kept for x in points]),
        covariance=covariance,
    )
    return simplify_layout(survey)


def list_measurements(survey: Survey) -> list[Measurement]:
    """List every entry of a survey. Without data, the values are 0.

    Raises:
        ValueError: An observable is not a correlation function of the sources and the lenses.
    """
    layout, measurements = survey.layout, []
    data, mask = np.zeros(layout.size) if survey.data is None else survey.data, survey.kept
    for observable, block in zip(layout.block_observables, layout.blocks, strict=True):
        statistic, tracers = observable.statistic, observable.tracers
        if not isinstance(statistic, CorrelationFunction) or {*tracers} - {"source", "lens"}:
            raise ValueError(
                f"{block.probe} is {type(statistic).__name__} of {' and '.join(tracers)}, but only"
                " correlation functions of source and lens bins can be written. Leave it out with"
                " survey.replace(probes=...)."
            )
        first, second = block[:0:-1] if tracers == ("source", "lens") else block[1:]
        for theta, low, high in zip(statistic.coordinates, *statistic.theta_limits, strict=True):
            row = len(measurements)
            measurements.append(
                Measurement(
                    statistic.kind, first, second, theta, data[row], row, (low, high), mask[row]
                )
            )
    return measurements


def _find_block_edges(blocks: Sequence[Sequence[Measurement]]) -> list[Sequence[float]]:
    """The edges of each block: those of all blocks if possible, else its probe's, else its own."""
    points = [x for block in blocks for x in block]
    indices = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    try:
        edges = find_edges(np.array([x.theta for x in points]), [x.edges for x in points], indices)
    except ValueError as error:
        if len(blocks) == 1:
            raise
        groups = [list(group) for _, group in groupby(blocks, lambda block: block[0].probe)]
        groups = groups if len(groups) > 1 else [[block] for block in blocks]
        try:
            return [edges for group in groups for edges in _find_block_edges(group)]
        except ValueError:
            if any(x.edges for x in points):
                raise
            raise error from None  # One pair's angles say less about the cause than all of them.
    return [edges.tolist()] * len(blocks)


def _create_statistic(block: Sequence[Measurement], edges: Sequence[float]) -> CorrelationFunction:
    theta, (probe, first, second) = [x.theta for x in block], block[0].block
    edges = CorrelationFunction(edges, probe).theta_edges  # Checks them.
    if theta[0] < edges[0] or theta[-1] > edges[-1]:
        raise ValueError(f"its angles, {theta[0]:g} to {theta[-1]:g}, leave theta_edges")
    bins = np.digitize(theta, edges[1:-1])
    for index in np.flatnonzero(np.diff(bins) == 0):
        raise ValueError(
            f"it has {probe} of bins {first} and {second} twice near {theta[index]:g} arcmin"
        )
    return CorrelationFunction(edges, probe, bins.tolist())
