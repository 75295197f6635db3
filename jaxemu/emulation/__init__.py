"""Designs, training sets, regression and the model file. Knows no cosmology."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
