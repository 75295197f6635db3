"""Rebuilding the emulator of McClintock et al. (2019) from the simulations' counts."""

from pathlib import Path
from typing import Literal

import jax
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from rich.progress import track

from jaxemu._core.numerics import fix_signs
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.schema import Section
from jaxemu._io import datasets
from jaxemu._io.model_file import ModelFile, to_array_group
from jaxemu.emulation.regression.gaussian_process import GaussianProcesses
from jaxemu.halos.calibration.aemulus_data import aemulus_boxes, resolution_correction
from jaxemu.halos.calibration.residuals import Residuals, compare, fit_residual_model
from jaxemu.halos.calibration.simulations import MIN_HALOS, Box
from jaxemu.halos.mass_functions.aemulus_2019 import RANGES, Aemulus2019, design_point
from jaxemu.inference.diagnostics import rhat
from jaxemu.pretrained.aemulus_box_fit import BoxTables, sample_box


class Aemulus2019Recipe(Section):
    """Sections 2.4, 3 and 5 of the paper."""

    model: Literal["aemulus-2019"]
    warmup: PositiveInt
    draws: PositiveInt
    central_box: int = Field(ge=0, lt=40)
    """Its posterior's principal axes decorrelate the parameters."""
    seed: NonNegativeInt

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Fit the 40 boxes, the Gaussian processes and the residual model; then score the tests."""
        with jax.enable_x64():
            return self._build(aemulus_boxes("training"), progress)

    def _build(self, boxes: list[Box], progress: bool) -> ModelFile:
        tables = [BoxTables.from_box(box) for box in boxes]
        fits = [
            sample_box(table, warmup=self.warmup, draws=self.draws, seed=self.seed + index)
            for index, table in enumerate(track(tables, "Fitting boxes", disable=not progress))
        ]
        samples = np.array([fit.positions.reshape(-1, 6) for fit in fits])
        central = samples[self.central_box]
        axes = PrincipalComponents.from_samples(central - central.mean(axis=0)).directions
        rotation = fix_signs(np.asarray(axes)[::-1].T)
        rotated = samples @ rotation
        points = np.array([jax.jit(design_point)(box.cosmology) for box in boxes])
        training = (points, rotated.mean(axis=1), rotated.var(axis=1))

        held_out, heights = [], []
        for index in track(range(len(boxes)), "Leaving one out", disable=not progress):
            others = GaussianProcesses.fit(*(np.delete(x, index, axis=0) for x in training))
            counts = tables[index].predicted_counts(rotation @ others(points[index]))
            indices = np.flatnonzero(boxes[index].counts > MIN_HALOS)
            held_out.append(np.asarray(counts)[indices])
            heights.append(tables[index].peak_heights()[indices])
        selected_boxes = [box.well_filled() for box in boxes]
        residuals = Residuals(
            selected_boxes,
            held_out,
            heights,
            [resolution_correction(b) / 2 for b in selected_boxes],
        )
        residual_model = fit_residual_model(residuals)

        emulator = Aemulus2019(GaussianProcesses.fit(*training), rotation, residual_model)
        accuracy = {
            "leave_one_out": residuals.weighted_error,
            "test": compare(emulator, aemulus_boxes("test")).weighted_error,
            "box_fits_rhat_max": max(rhat(x) for f in fits for x in np.moveaxis(f.positions, 2, 0)),
            "box_fits_divergences": sum(int(fit.divergent.sum()) for fit in fits),
        }
        arrays = {"rotation": rotation, "residual_model": residual_model}
        return ModelFile(
            architecture="gaussian_processes",
            transform=Aemulus2019.name,
            ranges=RANGES,
            simulator=datasets.SOURCES["aemulus"],
            seed=self.seed,
            accuracy=accuracy,
            arrays=to_array_group("processes", emulator.processes) | arrays,
        )
