"""`jaxemu generate`, `train` and `validate`: from one config to a validated model file."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jaxemu._core.ranges import enforce_concrete
from jaxemu._io.locking import lock_output
from jaxemu._io.model_file import read_model
from jaxemu.config.analysis import AnalysisConfig
from jaxemu.config.analysis_emulator import emulator_config
from jaxemu.config.emulator import EmulatorConfig
from jaxemu.config.reading import add_config_error_context, locate_config, read_yaml, validated
from jaxemu.config.simulator import (
    ArraySimulator,
    CobayaSection,
    FunctionSimulator,
    TwoPointSimulator,
)
from jaxemu.config.two_point import with_covariance
from jaxemu.emulation.emulator import Emulator
from jaxemu.emulation.generation import importing
from jaxemu.emulation.generation.designs import Design
from jaxemu.emulation.generation.driver import find_missing_rows, generate
from jaxemu.emulation.generation.verification import verify_samples
from jaxemu.emulation.training.driver import clear_checkpoint, train
from jaxemu.emulation.validation import validate
from jaxemu.model import Model
from jaxemu.pretrained.two_point_emulator import TwoPointEmulator, check_design_names


class EmulatorPipeline:
    """The files of one config. Configs with the same design may share a directory of samples."""

    def __init__(self, config_path: Path, output_directory: Path | None) -> None:
        config_path = locate_config(config_path)
        content = read_yaml(config_path)
        schema = AnalysisConfig if "likelihoods" in content else EmulatorConfig
        config = validated(content, schema, str(config_path))
        self.config: EmulatorConfig = (
            emulator_config(config, config_path.parent) if schema is AnalysisConfig else config
        )
        self.config_directory, self.name = config_path.parent, config_path.stem
        self.output_directory = output_directory or Path("work", self.name)
        self.model_path = self.output_directory / f"{self.name}.h5"

    def generate(self) -> None:
        """Make the training and the validation samples that are not stored yet."""
        config = self.config
        if isinstance(config.simulator, ArraySimulator):
            with add_config_error_context("simulator"):
                self._import_arrays(config.simulator)
            return
        if isinstance(self._simulator, Model):
            with add_config_error_context("design"):
                if isinstance(config.simulator, TwoPointSimulator):
                    check_design_names(config.design.all_ranges)
                centre = {name: np.mean(bounds) for name, bounds in config.design.ranges.items()}
                enforce_concrete(self._simulator.limits, centre | config.design.fixed)
        for name, (design, derivatives) in self._stages.items():
            options: dict[str, Any] = {
                "label": config.simulator.label,
                "progress": True,
                **config.execution.model_dump(),
            }
            generate(
                self._simulator,
                design,
                self.output_directory / name,
                derivatives=derivatives,
                **options,
            )

    def train(self, overwrite: bool) -> None:
        """Fit the training samples, resuming if the last fit was interrupted."""
        with lock_output(self.output_directory, self.model_path.name):
            self._train_model(overwrite)

    def validate(self) -> None:
        """Store the errors on the validation samples in the model file, and plot them."""
        with lock_output(self.output_directory, self.model_path.name):
            self._validate_model()

    def _train_model(self, overwrite: bool) -> None:
        if self.model_path.exists() and not overwrite:
            raise FileExistsError(f"{self.model_path} exists. Pass --overwrite to replace it.")
        self._require_samples("training")
        checkpoint = self.output_directory / f"{self.name}_checkpoint"
        emulator = train(
            self.output_directory / "training",
            self.config.design,
            self.config.architecture,
            checkpoint=checkpoint,
            keep_checkpoint=True,  # Until the model is safe on disk.
            progress=True,
            **self.config.fit.model_dump(),
            **self._metric,
        )
        self._save(emulator)
        clear_checkpoint(checkpoint)

    def _validate_model(self) -> None:
        import matplotlib

        matplotlib.use("agg")
        from jaxemu.plots import emulator_plots

        self._require_samples("training", "validation", "derivatives")
        file = read_model(self.trained_path)
        label = getattr(self.config.simulator, "label", file.simulator)
        if (file.simulator, file.ranges) != (label, self.config.design.all_ranges):
            raise ValueError(f"{self.model_path} was trained on another simulator or design.")
        result = validate(
            Emulator(file),
            self.output_directory / "validation",
            derivatives=self.output_directory / "derivatives"
            if "derivatives" in self._stages
            else None,
            **self._metric,
        )
        self._save(result.emulator)
        results, root = {self.name: result}, self.output_directory / self.name
        emulator_plots.error_map(results, self.config.validation.plot, path=f"{root}_map.png")
        emulator_plots.error_histogram(results, path=f"{root}_histogram.png")
        emulator_plots.learning_curves({self.name: result.emulator}, path=f"{root}_learning.png")

    @property
    def trained_path(self) -> Path:
        """`model_path`, which must exist."""
        if not self.model_path.is_file():
            raise FileNotFoundError(f"There is no {self.model_path}. Run `jaxemu train` first.")
        return self.model_path

    @cached_property
    def _stages(self) -> dict[str, tuple[Design, bool]]:
        """Each directory of samples to generate, with its design and whether it has derivatives."""
        config = self.config
        if isinstance(config.simulator, ArraySimulator):
            return {}
        stages = {
            "training": (config.design, config.derivatives),
            "validation": (config.create_validation_design(config.validation.size, 1), False),
        }
        if count := config.validation.derivative_points:
            stages["derivatives"] = (config.create_validation_design(count, 2), True)
        return stages

    def _require_samples(self, *names: str) -> None:
        """Refuse samples that are unfinished, or that an earlier config or simulator made."""
        if isinstance(self.config.simulator, ArraySimulator):
            self.generate()
            return
        for name in (name for name in names if name in self._stages):
            design, directory = self._stages[name][0], self.output_directory / name
            if count := len(find_missing_rows(design, directory, self.config.simulator.label)):
                raise ValueError(f"{directory} lacks {count} samples. Run `jaxemu generate` first.")
            if self.config.verify_samples:
                self._verify_samples(directory)

    def _verify_samples(self, directory: Path) -> None:
        """In local processes, since the Dask cluster may have shut down after `generate`."""
        options = self.config.execution.model_dump(include={"workers", "timeout"})
        try:
            verify_samples(self._simulator, directory, **options)
        except ValueError as error:
            raise ValueError(
                f"{error}\nIf the simulator is unchanged but cannot run on this machine, set"
                " `verify_samples: false` in the config."
            ) from error

    def _import_arrays(self, arrays: ArraySimulator) -> None:
        inputs, outputs = (
            self.config_directory / arrays.inputs,
            self.config_directory / arrays.outputs,
        )
        design, validation_size = self.config.design, self.config.validation.size
        order = np.random.default_rng(design.seed).permutation(importing.count_rows(inputs))
        if design.size + validation_size > len(order):
            raise ValueError(
                f"design.size and validation.size add up to {design.size + validation_size}, but"
                f" {inputs} has {len(order)} rows"
            )
        for name, rows in (
            ("validation", order[:validation_size]),
            ("training", order[::-1][: design.size]),
        ):
            importing.import_arrays(
                inputs, outputs, list(design.ranges), self.output_directory / name, rows=rows
            )

    def _save(self, emulator: Emulator) -> None:
        if isinstance(self.config.simulator, TwoPointSimulator):
            TwoPointEmulator(emulator, self._simulator).save(self.model_path)
        else:
            emulator.save(self.model_path)

    @cached_property
    def _simulator(self) -> Any:
        section, design = self.config.simulator, self.config.design
        with add_config_error_context("simulator"):
            if isinstance(section, FunctionSimulator | CobayaSection):
                return section.build(self.config_directory, design.all_ranges)
            if isinstance(section, ArraySimulator):
                return None
            model, fiducial = section.model(self.config_directory), self.config.fiducial
            return model if fiducial is None else with_covariance(model, fiducial)

    @property
    def _metric(self) -> dict[str, Any]:
        if self.config.covariance is not None:
            with add_config_error_context("covariance"):
                return {
                    "covariance": importing.read_array(
                        self.config_directory / self.config.covariance
                    )
                }
        if isinstance(self.config.simulator, TwoPointSimulator):
            survey = self._simulator.survey
            return {"covariance": survey.required_covariance(), "mask": survey.mask}
        return {}
