from .chains import Chains
from .evidence import Evidence, importance_evidence, nested_evidence
from .fisher_matrix import Fisher
from .forecasts import fisher, parameter_bias
from .matching import LeastSquaresFit, Matches, fit_least_squares, match_vectors
from .maxima import best_fit, profile
from .posterior import Posterior
from .reweighting import Reweighting, reweight
from .sampling import sample

__all__ = [
    "Chains",
    "Evidence",
    "Fisher",
    "LeastSquaresFit",
    "Matches",
    "Posterior",
    "Reweighting",
    "best_fit",
    "fisher",
    "fit_least_squares",
    "importance_evidence",
    "match_vectors",
    "nested_evidence",
    "parameter_bias",
    "profile",
    "reweight",
    "sample",
]
