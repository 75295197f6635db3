"""The Aemulus boxes, read once."""

from functools import cache

from jaxemu import halos
from tests.references import data


@cache
def boxes(suite):
    data("aemulus")
    return [box.select(box.z < 3.01) for box in halos.aemulus_boxes(suite)]
