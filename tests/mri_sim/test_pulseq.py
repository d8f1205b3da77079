import numpy as np
import pypulseq as pp
import pytest

import recon
import scenarios
from mri_sim import echo_trains

SMALL = {"scene.builtin": "brain", "scene.size": 12, "instrument.echoes": 4, "instrument.repetition_s": 0.1}
SMALL |= {"instrument.echo_spacing_s": 0.008, "instrument.acceleration": 1.7}
SCANS = {
    "slice": {"instrument.averages": 2, "instrument.first_echo_s": 0.016, "scene.size": 13},
    "volume": {"scene.slices": 4, "instrument.partial_fourier": 0.75},
    "slices": {"scene.slices": 2, "instrument.encoding": "2d", "instrument.slice_profile": "sinc"},
}


def exported(folder, keys):
    scenarios.export("cpmg", folder / "scan.SEQ", overrides=SMALL | keys)
    sequence = pp.Sequence(pp.Opts(rf_dead_time=1e-4, rf_ringdown_time=3e-5, adc_dead_time=1e-5))
    sequence.read(str(folder / "scan.SEQ"), detect_rf_use=True)
    return scenarios.load("cpmg", SMALL | keys), sequence


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scan", SCANS)
def test_the_sequence_reads_the_simulated_lines_at_the_simulated_times(tmp_path, scan):
    scenario, sequence = exported(tmp_path, SCANS[scan])
    scanner, subject = scenario.instrument, scenario.light()
    assert sequence.check_timing()[0]
    assert sequence.duration()[0] == pytest.approx(scenario.costs()["scan_time_s"] + 0.1)
    samples = subject.shape[-1]
    k, _, excited_s, _, read_s = sequence.calculate_kspace()
    steps = (k.T * sequence.get_definition("FOV")).reshape(-1, samples, 3)
    np.testing.assert_allclose(steps[..., 0], np.tile(np.arange(samples) - samples // 2, (len(steps), 1)), atol=0.02)
    middles_s = read_s.reshape(-1, samples)[:, samples // 2]
    since_s = middles_s - np.array(excited_s)[np.searchsorted(excited_s, middles_s) - 1]
    echoes = np.abs(since_s[:, None] - scanner.echo_times_s).argmin(axis=1)
    np.testing.assert_allclose(since_s, scanner.echo_times_s[echoes], atol=1e-5)
    lines = scanner.lines(subject, scenario.seed)
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    places = steps[:, 0, :0:-1] + np.array(lines.shape[1:]) // 2
    np.testing.assert_allclose(places, np.round(places), atol=0.05)
    np.add.at(found := np.zeros(lines.shape), (echoes, *np.round(places).astype(int).T), 1)
    np.testing.assert_array_equal(found, lines * scanner.averages * scanner.frame_count(subject))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_spins_that_follow_the_file_give_the_simulated_echoes(tmp_path):
    """Across one voxel along x. Each pulse acts at its middle, and each readout is sampled at its middle."""
    angles = [150, 110, 130, 130]
    _, sequence = exported(tmp_path, {"instrument.refocusing_deg": angles[:3], "pulseq.dummy_shots": 0})
    x_m = (np.arange(64) + 0.5) / 64 * 0.22 / 12
    transverse, along, echoes = np.zeros(64, complex), np.ones(64), []

    def wait(seconds, area):
        transverse[...] *= np.exp(-seconds / 0.05 - 2j * np.pi * area * x_m)
        along[...] = 1 + (along - 1) * np.exp(-seconds / 0.8)

    for block in map(sequence.get_block, range(1, 19)):
        halves = pp.calc_duration(block) / 2, block.gx.area / 2 if block.gx else 0
        wait(*halves)
        if rf := block.rf:
            angle, axis = 2 * np.pi * np.trapezoid(rf.signal, rf.t).real, np.exp(1j * rf.phase_offset)
            turned = ((transverse / axis).imag + 1j * along) * np.exp(1j * angle)
            transverse[...], along[...] = axis * ((transverse / axis).real + 1j * turned.real), turned.imag
        echoes += [abs(transverse.mean())] * bool(block.adc)
        wait(*halves)
    expected = echo_trains(0.8, 0.05, echoes=4, echo_spacing_s=0.008, refocusing_deg=angles)
    np.testing.assert_allclose(echoes, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"instrument.echo_spacing_s": 0.004}, "leaves no readout"),
        ({"instrument.echo_overhead_s": 0.0005}, "raise (pulseq|instrument)"),
        ({"pulseq.max_gradient_mt_per_m": 1}, "max_gradient_mt_per_m"),
        ({"instrument.first_echo_s": 0.011}, "whole number of spacings"),
        ({"instrument.slice_profile": "slr"}, "no waveform"),
        ({"instrument.calibration": "separate"}, "another sequence"),
        (SCANS["slices"] | {"scene.slices": 4}, "use a repetition_s of at least"),
        ({"scene.slices": 2, "instrument.encoding": "2d"}, "saturate"),
    ],
)
def test_a_sequence_that_cant_be_played_is_refused(tmp_path, keys, message):
    with pytest.raises(recon.InputError, match=message):
        exported(tmp_path, keys)
    assert not list(tmp_path.glob("*.SEQ"))
