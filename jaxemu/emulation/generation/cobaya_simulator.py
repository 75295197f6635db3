"""A Cobaya model as the simulator of a training set."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike


@dataclass(frozen=True)
class CobayaSimulator:
    """Evaluates the model in a Cobaya YAML, and returns what one component's `method` gives.

    Its parameters are the YAML's sampled ones, whose priors are ignored. A method that takes
    `**params`, as CoCoA's `get_datavector` does, gets the component's own.
    """

    config: PathLike
    component: str
    """The name of a likelihood or a theory in the YAML."""
    method: str = "get_datavector"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    key: str | None = None
    """The entry to take, if the method returns a dict."""

    def __call__(self, params: Mapping[str, float]) -> np.ndarray:
        """The output at one point."""
        model = _load_model(Path(self.config).resolve())
        components = {**model.theory, **model.likelihood}
        require_known([self.component], components, "component of the Cobaya model")
        point = {name: float(value) for name, value in params.items()}
        if not np.isfinite(model.loglike(point, return_derived=False, cached=False)):
            raise ValueError("Cobaya rejected the point")
        component, arguments = components[self.component], dict(self.arguments)
        method = getattr(component, self.method)
        if inspect.getfullargspec(method).varkw:
            inputs = model.parameterization.to_input(point)
            arguments |= {name: inputs[name] for name in component.input_params}
        result = method(**arguments)
        return np.asarray(result if self.key is None else result[self.key])


@cache
def _load_model(config: Path) -> Any:
    """One for each worker."""
    return optional_import("cobaya.model", "cobaya").get_model(str(config))
