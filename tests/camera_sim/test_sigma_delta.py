import math
from fractions import Fraction

import numpy as np
import pytest

from camera_sim import BlockSensor, Converter
from camera_sim.sensor.characterize import linearity
from camera_sim.sensor.sigma_delta import Selects

IDEAL = {"read_noise_uv": 0, "capacitor_mismatch": 0, "black_level_v": 0}


def each_cycle_its_own(design):
    return Selects.of(np.arange(design.cycles)[None], design.cycles, design)


def bit_streams(design, volts, rng):
    bits = np.empty((1, design.conversion_cycles, volts.shape[1]), np.uint8)
    codes = design.make(volts.shape[1], 0).cycle_by_cycle(volts, 1.0, each_cycle_its_own(design), rng, bits)
    return codes[0], bits[0]


def test_noise_free_codes_equal_the_closed_form(rng):
    design, volts = Converter(**IDEAL), rng.random((128, 20_000), np.float32) * rng.random(20_000, np.float32)
    codes, _ = bit_streams(design, volts, rng)
    np.testing.assert_array_equal(codes, np.floor(32 * volts.sum(axis=0, dtype=float)))
    assert codes[0] == math.floor(32 * sum(map(Fraction, volts[:, 0].tolist())))
    error = codes - 32 * volts.sum(axis=0, dtype=float)
    assert (error.mean(), error.var()) == pytest.approx((-1 / 2, 1 / 12), rel=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"capacitor_mismatch": 0.02, "black_level_v": 0.01}, {"cycles": 100, "residue_cycles": 0}]
)
def test_the_shortcut_equals_the_cycle_model(rng, options):
    design = Converter(**IDEAL | options)
    bank, volts = design.make(20_000, 0), rng.random((design.cycles, 20_000), np.float32)
    arguments = volts, 0.9, each_cycle_its_own(design), rng
    np.testing.assert_array_equal(bank.closed_form(*arguments), bank.cycle_by_cycle(*arguments))


@pytest.mark.parametrize("order", [1, 2])
def test_bit_streams_equal_pydsm(rng, order):
    delsig = pytest.importorskip("pydsm.delsig")
    design, volts = Converter(order=order, **IDEAL), rng.random((128, 50), np.float32)
    _, bits = bit_streams(design, volts, rng)
    for inputs, ours in zip(volts.T.astype(float), bits.T, strict=True):
        bipolar = design.span * (2 * inputs - 1)
        if order == 1:
            theirs = delsig.simulateDSM(bipolar, np.array([[1.0, 1, -1], [1, 1, 0]]), x0=np.array([-1.0]))[0]
        else:
            theirs = delsig.simulateDSM(bipolar, (np.ones(2), np.zeros(2), 1))[0]
        np.testing.assert_array_equal(2 * ours[:128].astype(int) - 1, theirs)


def test_a_second_order_code_follows_the_decimators_unequal_weights(rng):
    sensor = BlockSensor(adc=Converter(order=2, **IDEAL))
    selects, volts = sensor.selects(), rng.random((256, 500), np.float32)
    assert selects.weights.max() / selects.weights[selects.weights > 0].min() == pytest.approx(85)
    codes = sensor.adc.make(np.zeros((64, 500), int), 0).convert(volts, 1.0, selects, rng)
    error = codes - sensor.adc.black_code - sensor.adc.codes_per_v * selects.weights @ volts
    assert abs(error.mean()) < 0.1
    assert error.std() < 1


@pytest.mark.parametrize("options", [{}, {"amplifier_gain": 1e9}, {"order": 2}])
def test_ktc_noise_averages_over_the_cycles(rng, options):
    design = Converter(sampling_capacitor_ff=0.05, **IDEAL | options)
    codes = design.make(20_000, 0).convert_steady(np.full(20_000, 0.4), rng)
    weights = design.cycle_weights
    expected = 1.380649e-23 * 300 / 0.05e-15 * np.sum(weights**2)
    assert codes.var() == pytest.approx(expected + design.quantisation_variance(), rel=4 * np.sqrt(2 / 20_000))


def figures(**options):
    return linearity(BlockSensor(adc=Converter(**IDEAL | options))).figures


def test_an_ideal_converter_has_all_its_bits():
    ideal = figures()
    assert (ideal["inl_codes"], ideal["dnl_codes"], ideal["missing_codes"]) == pytest.approx((0, 0, 0), abs=1e-6)
    assert ideal["enob"] == pytest.approx(12, abs=0.05)
    assert figures(read_noise_uv=351)["enob"] == pytest.approx(
        12 - np.log2(np.sqrt(1 + 12 * (351e-6 * 4096) ** 2)), abs=0.05
    )


def test_each_flaw_of_the_circuit_shows():
    # A leak of 1/A leaves a dead zone of about 4096 / 2A codes at half scale.
    assert figures(amplifier_gain=100)["inl_codes"] > 5 * figures(amplifier_gain=1000)["inl_codes"] > 5
    # The residue overruns the second step, which loses one code of each 32.
    assert figures(comparator_offset_mv=50)["missing_codes"] >= 126
    assert figures(comparator_hysteresis_mv=100)["dnl_codes"] > 0.5
    assert figures(capacitor_mismatch=0.05)["dnl_codes"] > 0.2
    assert figures(integrator_swing_v=0.5)["inl_codes"] > 100
