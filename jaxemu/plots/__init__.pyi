from .corner_plot import corner
from .emulator_plots import error_histogram, error_map, learning_curves
from .mass_function_plot import mass_function_residuals
from .two_point_plot import two_point

__all__ = [
    "corner",
    "error_histogram",
    "error_map",
    "learning_curves",
    "mass_function_residuals",
    "two_point",
]
