"""Loading an analysis from its config, in Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxemu._core.frozen import freeze
from jaxemu._io.files import PathLike
from jaxemu.config.analysis import AnalysisConfig
from jaxemu.config.reading import (
    add_config_error_context,
    locate_config,
    read_yaml,
    validated,
    with_changes,
)
from jaxemu.inference.posterior import Posterior


class Analysis(NamedTuple):
    """What a config describes."""

    posterior: Posterior
    """Its likelihoods and priors."""
    fiducial: Mapping[str, float] | None
    """The value of every varying parameter, or None if the config has no `fiducial`."""


def load_analysis(config: PathLike, changes: Sequence[str] = ()) -> Analysis:
    """Build the posterior that `jaxemu run` would sample.

    Args:
        config: The path of a YAML file, or the name of a bundled config, such as "des_y3_shear".
        changes: Edits as for `--set`, such as `["likelihoods.0.nonlinear=halofit"]`.

    Returns:
        The posterior, and the config's fiducial with the models' defaults filled in.

    Raises:
        ValueError: The config or a file that it names is wrong. The message names the key.
    """
    path = locate_config(Path(config))
    content = with_changes(read_yaml(path), [changes] if isinstance(changes, str) else changes)
    schema: AnalysisConfig = validated(content, AnalysisConfig, str(path))
    posterior = schema.build(path.parent)
    if schema.fiducial is None:
        return Analysis(posterior, None)
    with add_config_error_context("fiducial"):
        fiducial = {name: float(x) for name, x in posterior.fill_defaults(schema.fiducial).items()}
    return Analysis(posterior, freeze(fiducial))
