"""The likelihood of a survey's two-point functions."""

from typing import Any

from numpy.typing import ArrayLike

from jaxemu._core.checks import checked_data
from jaxemu.likelihoods.gaussian import GaussianLikelihood


class TwoPointLikelihood(GaussianLikelihood):
    """Gaussian, with the covariance and the scale cuts of the model's survey.

    Args:
        model: A `TwoPointModel`, or an emulator of one.
        data: The whole vector, which replaces the survey's own, as in a forecast.
        **options: `model_error` and `marginalise`, as for `GaussianLikelihood`.

    Raises:
        ValueError: There are no data or no covariance, or `data` has another size than the survey.
    """

    def __init__(self, model: Any, data: ArrayLike | None = None, **options: Any) -> None:
        survey = model.survey
        data = survey.data if data is None else data
        if data is None:
            raise ValueError("The survey has no data. For a forecast, pass data=model(fiducial).")
        vector = checked_data("data", data, survey.layout.shape)
        super().__init__(model, vector, survey.required_covariance(), survey.kept, **options)
