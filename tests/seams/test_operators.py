"""Every operator against its own dense matrix."""

import inspect

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from recon.measurement.io.setups import operator_from
from recon.measurement.operators import (
    BlockOperator,
    Blurred,
    FourierOperator,
    MatrixFreeOperator,
    Mosaic,
    Operator,
    PixelGains,
    PixelOperator,
    RandomPatterns,
    VolumeOperator,
)
from recon.measurement.operators.orders import named_patterns

RNG = np.random.default_rng(0)


def complex_normal(*shape):
    return RNG.normal(size=(*shape, 2)).view(complex)[..., 0]


BLOCKS = BlockOperator((2, 7, 9), RandomPatterns(7, 8, (2, 6, 5, 16)), (4, 4), (4, 4), 0.01)
SHARED = BlockOperator((1, 8, 8), RNG.normal(size=(1, 1, 5, 16)), (4, 4), (4, 4), 0.3)
POINTS = FourierOperator((3, 5, 6), 2, complex_normal(2, 5, 6), RNG.random((3, 5, 6)) < 0.5)
LINES = FourierOperator((3, 6, 5), 2, complex_normal(2, 6, 5), np.repeat(RNG.random((3, 6, 1)) < 0.5, 5, axis=2))
OPERATORS = {
    "pixels": PixelOperator((2, 5, 7), 3.0),
    "volume": PixelOperator((2, 3, 4, 5), 3.0),
    "blocks": BLOCKS,
    "shared blocks": SHARED,
    "overlapping blocks": BlockOperator((1, 7, 6), RandomPatterns(3, 1, (1, 6, 4, 16)), (4, 4), (2, 2)),
    "hadamard": named_patterns("hadamard", (2, 6, 8), 30, pairs=True).scaled(2.0),
    "scrambled": named_patterns("hadamard-scrambled", (1, 5, 7), 20, key=3),
    "fringes": named_patterns("fourier", (2, 6, 5), 20),
    "raster": named_patterns("binned", (1, 6, 8), 12),
    "one coil": FourierOperator((2, 5, 8)),
    "coils and points": POINTS,
    "coils and lines": LINES,
    "coils and slices": FourierOperator((2, 3, 4, 5), 2, complex_normal(2, 3, 4, 5), RNG.random((2, 4, 5)) < 0.5),
    "3-D": VolumeOperator((2, 3, 4, 5), 2, complex_normal(2, 3, 4, 5), lines=np.argwhere(RNG.random((2, 3, 4)) < 0.5)),
    "matrix": MatrixFreeOperator((2, 5, 7), aslinearoperator(RNG.normal(size=(9, 35)))),
    "mosaic": Mosaic(SHARED, "grbg"),
    "gains": PixelGains(BLOCKS, RNG.uniform(0.5, 1.5, BLOCKS.shape)),
    "blurred mosaic": Blurred(Mosaic(SHARED, "rggb"), RNG.random((3, 4))),
    "blurred scan": Blurred(POINTS, RNG.random((21, 2))),
}


@pytest.fixture(params=OPERATORS)
def operator(request):
    return OPERATORS[request.param]


def dense(operator):
    """Column by column, from real images, one at a time."""
    units = np.eye(np.prod(operator.shape)).reshape(-1, *operator.shape)
    return np.stack([operator.forward(unit).ravel() for unit in units], axis=1)


def test_every_implementation_is_here():
    ours = {each for each in Operator.implementations() if each.__module__.startswith("recon.")}
    assert {each for each in ours if not inspect.isabstract(each)} == set(map(type, OPERATORS.values()))


def test_the_axes_have_names(operator):
    assert len(set(operator.shape.axes)) == len(operator.shape)
    assert tuple(operator.axis_lengths.values()) == operator.forward(np.ones(operator.shape)).shape


@pytest.mark.parametrize("batch", [(), (1,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_forward_and_adjoint_are_the_matrix_and_its_conjugate_transpose(operator, batch, dtype):
    matrix = dense(operator)
    draw = complex_normal if np.issubdtype(dtype, np.complexfloating) else lambda *shape: RNG.normal(size=shape)
    images, readings = (draw(*batch, *shape).astype(dtype) for shape in (operator.shape, operator.reading_shape))
    tolerance = 1e-5 * np.linalg.norm(matrix)
    expected = (images.reshape(*batch, -1) @ matrix.T).reshape(readings.shape)
    np.testing.assert_allclose(operator.forward(images), expected, atol=tolerance)
    expected = (readings.reshape(*batch, -1) @ matrix.conj()).reshape(images.shape)
    np.testing.assert_allclose(operator.adjoint(readings), expected, atol=tolerance)


@pytest.mark.parametrize("name", ["pixels", "volume", "blocks", "shared blocks", "mosaic", "gains"])
def test_a_closed_form_data_step_solves_its_least_squares_problem(name):
    operator = OPERATORS[name]
    misfit, rows = RNG.uniform(0.5, 1.5, (2, *operator.reading_shape)).astype(np.float32)
    columns = RNG.uniform(0.5, 1.5, operator.shape).astype(np.float32)
    matrix = rows.reshape(-1, 1) * dense(operator) * columns.ravel()
    expected = np.linalg.solve(matrix.T @ matrix + np.eye(columns.size), matrix.T @ misfit.ravel())
    np.testing.assert_allclose(operator.data_step(misfit, rows, columns).ravel(), expected, atol=1e-4)


def test_variances_pass_through_the_squared_matrix(operator):
    variance = RNG.uniform(0.5, 1.5, operator.shape)
    expected = np.abs(dense(operator)) ** 2 @ variance.ravel()
    # The general default averages 16 random probes, each of which errs by at most sqrt(2) of the truth.
    assert operator.propagate(variance).sum() == pytest.approx(expected.sum(), rel=np.sqrt(2 / 16))


def test_scaling_multiplies_the_readings_and_squares_into_the_row_energies(operator):
    scaled = operator.scaled(3.0)
    np.testing.assert_allclose(dense(scaled), 3 * dense(operator), atol=1e-5)
    np.testing.assert_allclose(scaled.row_energy(), 9 * operator.row_energy(), rtol=1e-4, atol=1e-9)
    assert np.mean(operator.row_energy()) > 0


def test_a_footprint_is_an_image(operator):
    assert operator.footprint(np.ones(operator.reading_shape)).shape == operator.shape


@pytest.mark.parametrize(
    "name", ["pixels", "blocks", "scrambled", "raster", "coils and points", "3-D", "mosaic", "blurred mosaic"]
)
def test_what_is_stored_restores_the_operator(name):
    np.testing.assert_array_equal(dense(operator_from(OPERATORS[name].stored())), dense(OPERATORS[name]))
