import itertools

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

import designlab as dl
from tests.oracles import seeds


@given(seeds)
def test_an_affine_image_of_a_cube_gets_the_image_of_its_sphere(seed):
    rng = np.random.default_rng(seed)
    cube = np.concatenate([list(itertools.product([-1, 1], repeat=3)), rng.uniform(0, 1, (50, 3))])
    stretch, shift = rng.standard_normal((3, 3)) + 3 * np.eye(3), 100 * rng.standard_normal(3)
    points = cube @ stretch + shift
    found = dl.minimum_volume_ellipsoid(points)
    assert found.center == approx(shift, abs=1e-3)
    assert found.volume == approx(4 / 3 * np.pi * 3**1.5 * abs(np.linalg.det(stretch)), rel=2e-6)
    offsets = points - found.center
    assert np.einsum("ij,jk,ik->i", offsets, found.shape, offsets).max() <= 1 + 1e-9
    assert found.efficiency >= 1 - 1e-6


def test_centered_at_the_origin():
    found = dl.minimum_volume_ellipsoid([[2, 0], [0, 3], [1, 1]], centered=True)
    assert found.shape == approx(np.diag([1 / 4, 1 / 9]), abs=1e-6)


def test_flat_points_are_refused():
    with pytest.raises(dl.DesignError, match="flat of dimension 1"):
        dl.minimum_volume_ellipsoid([[0, 1], [1, 2], [2, 3]])
