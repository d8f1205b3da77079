import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon.measurement.operators import (
    BlockOperator,
    RandomPatterns,
)
from recon.measurement.operators import patterns as recipes
from recon.measurement.operators.grid import Grid


def assert_adjoint(operator, rng):
    image, readings = rng.normal(size=operator.shape), rng.normal(size=operator.reading_shape)
    assert np.vdot(readings, operator.forward(image)) == pytest.approx(np.vdot(operator.adjoint(readings), image))


@st.composite
def block_operators(draw):
    shape = (draw(st.integers(1, 3)), draw(st.integers(1, 20)), draw(st.integers(1, 20)))
    block = (draw(st.integers(1, 8)), draw(st.integers(1, 8)))
    stride = tuple(draw(st.integers(1, side)) for side in block)
    grid = Grid(shape[1:], block, stride)
    size = (draw(st.sampled_from([1, shape[0]])), draw(st.sampled_from([1, grid.size])), 5, grid.pixels)
    floats = np.random.default_rng(1).normal(size=size)
    patterns = draw(st.sampled_from([floats, RandomPatterns(7, 1, size), RandomPatterns(7, 8, size)]))
    return BlockOperator(shape, patterns, block, stride, 0.3)


@given(block_operators())
def test_block_operators_pass_the_adjoint_test(operator):
    assert_adjoint(operator, np.random.default_rng(0))


@given(block_operators())
def test_block_operators_take_dot_products_with_row_major_blocks(operator):
    image = np.random.default_rng(0).random(operator.shape)
    padded, readings = np.pad(image, [(0, 0), (0, 8), (0, 8)]), operator.forward(image)
    for channel, block in np.ndindex(readings.shape[:2]):
        y, x = np.multiply(divmod(block, operator.grid.counts[1]), operator.stride)
        pixels = padded[channel, y : y + operator.block[0], x : x + operator.block[1]].ravel()
        matrix = operator.levels(channel, slice(block, block + 1))[0]
        np.testing.assert_allclose(readings[channel, block], 0.3 * (matrix @ pixels), atol=1e-10)


@given(block_operators())
def test_single_precision_agrees_with_double(operator):
    rng = np.random.default_rng(0)
    for apply, values in (
        (operator.forward, rng.random(operator.shape)),
        (operator.adjoint, rng.random(operator.reading_shape)),
    ):
        exact = apply(values)
        np.testing.assert_allclose(apply(values.astype(np.float32)), exact, atol=1e-5 * np.abs(exact).max())


def test_the_recipe_is_splitmix64():
    # The generator's widely published test vector.
    assert recipes.splitmix64(1234567, 0, 3).tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_a_set_too_large_to_keep_is_drawn_block_by_block(monkeypatch):
    kept = RandomPatterns(5, 1, (2, 9, 3, 49)).levels
    monkeypatch.setattr(recipes, "_KEPT_VALUES", 0)
    np.testing.assert_array_equal(RandomPatterns(5, 1, (2, 9, 3, 49)).blocks(1, slice(4, 20)), kept[1, 4:])
