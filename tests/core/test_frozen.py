import copy
import pickle
from functools import cached_property

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from jaxemu import FunctionModel, cosmology, halos, inference, lensing, likelihoods, load
from jaxemu._core.frozen import FrozenDict, FrozenList, cache_frozen, freeze
from jaxemu.priors import Uniform
from tests.halos.clusters import MODEL
from tests.toys import Line


def find_mutable_paths(value, path, visited):
    """Yield the path of each mutable array or container among the public, stored attributes."""
    if id(value) in visited:
        return
    visited[id(value)] = value
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            yield path
    elif isinstance(value, dict | list | set | tuple):
        if not isinstance(value, FrozenDict | FrozenList | tuple):
            yield path
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find_mutable_paths(item, f"{path}[{key!r}]", visited)
    elif type(value).__module__.startswith("jaxemu"):
        names = set(getattr(value, "__dict__", ()))
        names |= {
            name
            for name in dir(type(value))
            if isinstance(getattr(type(value), name), cached_property)
            or name in ("ranges", "defaults", "latent_priors", "transforms", "error_field")
        }
        for name in sorted(name for name in names if not name.startswith("_")):
            yield from find_mutable_paths(getattr(value, name), f"{path}.{name}", visited)


def create_posterior():
    likelihood = likelihoods.GaussianLikelihood(Line(), np.zeros(7), np.eye(7))
    model = FunctionModel(np.sum, {"slope": (-10, 10), "offset": (-1, 1)})
    return inference.Posterior(
        [likelihood.replace(model=model)], {"slope": Uniform(-1, 1)}, {"offset": 0.0}
    )


def create_tabulated_power():
    k, z = np.geomspace(1e-3, 10, 20), np.arange(4)
    return cosmology.TabulatedPower.from_arrays(k, z, np.outer(1 / (1 + z), k))


def create_cluster_likelihood():
    masses = likelihoods.MeanMasses(np.full(6, 14.0), np.eye(6))
    return likelihoods.ClusterLikelihood(MODEL, np.ones(6), masses, count_covariance=np.eye(6))


PUBLIC_OBJECTS = {
    "survey": lensing.Survey.lsst_y1,
    "two_point_emulator": lambda: load("lsst_y1_shear"),
    "linear_power": lambda: load("linear_power"),
    "cmb": lambda: load("cmb"),
    "euclid_boost": lambda: load("euclid_boost"),
    "mass_function": halos.mass_function,
    "tabulated_power": create_tabulated_power,
    "clusters": create_cluster_likelihood,
    "bao": lambda: likelihoods.bao("6df"),
    "supernovae": lambda: likelihoods.hubble_diagram([0.1, 0.2], [38, 40], np.eye(2)),
    "posterior": create_posterior,
}


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_stored_arrays_and_containers_are_read_only(name):
    assert list(find_mutable_paths(PUBLIC_OBJECTS[name](), name, {})) == []


def test_objects_neither_alias_nor_freeze_their_arguments():
    masses, ranges, densities = np.full(6, 14.0), {"a": [0.0, 1.0]}, [1.0] * 5
    read_only_view = np.broadcast_to(masses, (6,))
    mean_masses = likelihoods.MeanMasses(read_only_view, np.eye(6))
    model = FunctionModel(np.sum, ranges)
    survey = lensing.Survey(
        sources=lensing.Survey.lsst_y1().sources, theta_edges=[1, 2], source_density=densities
    )
    masses[0], ranges["a"][1], densities[0] = 15.0, 2.0, 3.0
    assert mean_masses.log10_masses[0] == 14
    assert model.ranges == {"a": [0, 1]}
    assert survey.source_density == [1] * 5


def test_edits_raise_instead_of_being_ignored():
    posterior = create_posterior()
    likelihood = posterior.likelihoods[0]
    for array in (likelihood.data, likelihood.whitening, lensing.Survey.lsst_y1().mask):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    with pytest.raises(TypeError, match=r"read-only.*copy\(\)"):
        posterior.fixed["offset"] = 1.0


def test_copies_of_a_frozen_dict_are_mutable():
    frozen = freeze({"a": 1.0})
    merged = frozen
    merged |= {"b": 2.0}
    for mutable in (merged, frozen.copy(), copy.copy(frozen), copy.deepcopy(frozen)):
        mutable["a"] = 3.0
    assert frozen == {"a": 1.0}
    assert jax.grad(lambda params: params["a"] ** 2)(frozen) == {"a": 2.0}


@given(array=arrays(np.int16, array_shapes(min_dims=0, min_side=0)))
def test_freezing_copies_once_and_survives_pickling(array):
    frozen = freeze({"items": [array]})
    for result in (frozen, pickle.loads(pickle.dumps(frozen))):
        np.testing.assert_array_equal(result["items"][0], array, strict=True)
        assert not result["items"][0].flags.writeable
    assert array.flags.writeable
    assert not np.shares_memory(frozen["items"][0], array)
    assert freeze(frozen["items"][0]) is frozen["items"][0]


def test_cached_function_returns_one_read_only_array():
    create_zeros = cache_frozen()(np.zeros)
    assert create_zeros(3) is create_zeros(3)
    assert not create_zeros(3).flags.writeable
