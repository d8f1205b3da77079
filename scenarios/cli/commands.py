"""Each command is a thin wrapper over one public function."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import scenarios
from scenarios.cli.arguments import fit_keys, option, out, overridden, sides_of, solver_options, windows_of
from scenarios.cli.terminal import progress_bar, show

Source = Annotated[str, Argument(metavar="SCENARIO", help="A TOML file, or the name of a shipped example.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override: instrument.ratio=0.25.")]
MeasurementFile = Annotated[Path, Argument(metavar="FILE.h5", help="A measurement file.")]
Scan = Annotated[
    Path, Argument(metavar="FILE", help="A measurement file, or MRI data: ISMRMRD, Bruker, Siemens, PAR/REC or BART.")
]
NewMeasurement = Annotated[Path, Option("--output", "-o", metavar="FILE.h5", help="The measurement file to write.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Report = Annotated[Path | None, Option(metavar="DIR", help="Also write a report to this folder.")]
SolverOptions = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of [solver]: penalty=1.")]
Weights = Annotated[Path | None, Option(metavar="FILE.h5", help="From fewphoton train, for --effort best.")]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Local processes. By default one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster, to use instead.")]
DENOISERS = "joint-dl, ksvd, kronecker or joint-wavelet"
METHODS = f"auto, linear, poisson-dl, spiral-dct, spiral-haar, spiral-tv, {DENOISERS}"
NOISES = "gaussian, poisson, poisson-gaussian, emccd, rician, chi or curve"
EFFORTS = "live|fast|normal|best"
_READINGS = "[block, measurement] or [measurement]: a text table, .npy, .npz, .mat or HDF5. Or an MRI scanner's data."
_STACKS = "A picture, a TIFF, NumPy, MATLAB, HDF5, ENVI, NIfTI or PAR/REC file, or a folder of bands, DICOM, BIDS or Bruker images."
_SERIES = "A measurement, a scanner's data, a NIfTI, MATLAB, NumPy or HDF5 file, a folder of DICOM or NIfTI, or a whole BIDS data set."

app = typer.Typer(
    help="Simulate compressive and photon-limited imaging hardware, and recover images from it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fewphoton {version('fewphoton')}")
        raise typer.Exit


@app.callback()
def _options(_: bool = Option(False, "--version", callback=_version, is_eager=True, help="Show the version.")) -> None:
    pass


@app.command()
def run(
    scenario: Source,
    output: Folder,
    overrides: Overrides = None,
    method: list[str] | None = option(None, "NAME", f"Repeat it to compare several: {METHODS}."),
    effort: str | None = option(None, EFFORTS, "Time against quality. Only best is trained."),
) -> None:
    """Simulate, reconstruct and write a report."""
    solver = {"solver.method": ",".join(method or ()), "solver.effort": effort}
    keys = overridden(overrides) | {key: value for key, value in solver.items() if value}
    with progress_bar() as progress:
        metrics = scenarios.run(scenario, output, keys, progress)
    scored = [(name, each) for name, each in metrics["methods"].items() if each["psnr_db"] is not None]
    show([*((name, f"{each['psnr_db']:.2f} dB") for name, each in scored), ("report", str(output / "report.html"))])


@app.command()
def simulate(scenario: Source, output: NewMeasurement, overrides: Overrides = None) -> None:
    """Write the measurement that a scenario describes."""
    with progress_bar() as progress:
        scenarios.simulate(scenario, output, overridden(overrides), progress)


@app.command()
def characterize(scenario: Source, output: Folder, overrides: Overrides = None) -> None:
    """Measure a block sensor, and write its datasheet."""
    scenarios.characterize(scenario, output, overridden(overrides))
    show([("report", str(output / "report.html"))])


@app.command("import")
def import_(
    readings: Annotated[Path, Argument(metavar="READINGS", help=_READINGS)],
    output: NewMeasurement,
    patterns: Path | None = option(
        None, "FILE", "A matrix, a manifest, a folder of images, or a name such as hadamard-natural."
    ),
    shape: str | None = option(None, "HxW", "The image's height and width."),
    block: int | None = option(None, "N", "Side of a block. Without it, a pattern covers the image."),
    pairs: Annotated[bool, Option("--pairs", help="Each pattern was followed by its complement.")] = False,
    pixel_order: str = option("row", "row|column", "Of a flattened pattern. MATLAB's is column."),
    channel_axis: int | None = option(None, "N", "Of a spectrometer's readings."),
    dead_share: float = option(0.0, "D", "A counter's dead time over its gate."),
    noise: str | None = option(None, "poisson|gaussian", "By default poisson, if the readings can be counts."),
    sigma: float | None = option(None, "S", "Of Gaussian noise. Estimated if not given."),
    background: float = option(0.0, "B", "The mean reading with the scene dark."),
    saturation: float | None = option(None, "V", "The reading at which the detector clips."),
    differences: bool | None = Option(
        None, "--differences/--single-ended", help="Whether complements were subtracted already."
    ),
    key: str | None = option(None, "NAME", "The readings' variable or column, among several."),
    patterns_key: str | None = option(None, "NAME", "The patterns' variable, among several."),
    psf: Path | None = option(None, "FILE", "The optics' point-spread function, which auto then undoes."),
    decimal: str | None = option(None, "point|comma", "A table's decimal mark, where it can't be told."),
    skip_lines: int | None = option(None, "N", "A table's lines above its first reading, likewise.", min=0),
    gaps: str | None = option(None, "missing|skip", "What its lines with no number are, likewise."),
    report: Report = None,
) -> None:
    """Turn a lab's readings, or an MRI scanner's data, into a measurement file."""
    options: dict[str, Any] = dict(block=block, pairs=pairs, pixel_order=pixel_order, channel_axis=channel_axis)
    options |= dict(noise=noise, sigma=sigma, background=background, dead_share=dead_share, psf=psf)
    options |= dict(saturation=saturation, differences=differences)
    options |= dict(key=key, patterns_key=patterns_key, decimal=decimal, skip_lines=skip_lines, gaps=gaps)
    with progress_bar() as progress:
        scenarios.import_files(readings, patterns, sides_of(shape), output, report, progress, **options)


@app.command()
def reconstruct(
    file: Scan,
    output: Annotated[Path, out("A .npy, .npz, .mat, .tif, .png or .nii.gz file.")],
    method: str = option("auto", "NAME", f"{METHODS}."),
    effort: str = option("normal", EFFORTS, "Time against quality. Only best is trained."),
    weights: Weights = None,
    report: Report = None,
    options: SolverOptions = None,
    save_dictionary: Path | None = option(None, "FILE.h5", "Save the learned atoms."),
    uncertainty: Annotated[bool, Option("--uncertainty", help="Also write standard deviations, to OUT-sigma.")] = False,
    regions: Path | None = option(None, "LABELS", "A picture of labels. Each region's light goes to OUT-regions.csv."),
) -> None:
    """Recover the image from a measurement file."""
    keys = solver_options(options, weights)
    with progress_bar() as progress:
        extras = save_dictionary, uncertainty, regions
        mends = scenarios.reconstruct_file(file, output, method, effort, report, progress, *extras, **keys)
    if method.strip().lower() == "auto":
        show([("mended", ", ".join(mends).replace("_sigma", " noise") or "nothing")])


@app.command()
def denoise(
    stack: Annotated[Path, Argument(metavar="STACK", help=_STACKS)],
    output: Annotated[Path, out("Its suffix picks the format; none makes a folder.")],
    method: str = option("auto", "NAME", f"auto, {DENOISERS}."),
    effort: str = option("normal", EFFORTS.removeprefix("live|"), "Time against quality. Only best is trained."),
    weights: Weights = None,
    channel_axis: int | None = option(None, "N", "By default the last, unless the file says."),
    noise: str | None = option(None, "KIND", f"{NOISES}. Found from the data if not given."),
    sigma: float | None = option(None, "S", "Of gaussian, rician or chi noise."),
    gain: float | None = option(None, "G", "A detector's codes for one photon."),
    offset: float | None = option(None, "V", "Its code in the dark."),
    read_noise: float | None = option(None, "S", "Its noise in the dark, in codes."),
    saturation: float | None = option(None, "V", "The code at which it clips."),
    dark: Path | None = option(None, "FILE", "Its frames with no light: each pixel's offset and read noise."),
    flat: Path | None = option(None, "FILE", "Its frames under even light: each pixel's gain."),
    coils: int | None = option(None, "N", "Whose squares were summed, for chi noise."),
    correlated: bool | None = Option(None, "--correlated/--white", help="Whether neighbouring pixels share noise."),
    mask: Path | None = option(None, "FILE", "Nonzero where values count; others pass through."),
    no_data: float | None = option(None, "V", "A value that marks holes, such as -9999 or nan."),
    bad_band: list[int] | None = option(None, "N", "A channel to pass through, from 0. Repeatable."),
    key: str | None = option(None, "NAME", "The variable, struct field or HDF5 dataset, among several."),
    report: Report = None,
    options: SolverOptions = None,
) -> None:
    """Remove noise from a picture, a cube or a series."""
    given: dict[str, Any] = dict(key=key, mask=mask, channel_axis=channel_axis, no_data=no_data, bad_bands=bad_band)
    given |= dict(noise=noise, sigma=sigma, gain=gain, offset=offset, read_noise=read_noise, saturation=saturation)
    given |= dict(dark=dark, flat=flat, coils=coils, correlated=correlated)
    with progress_bar() as progress:
        result = scenarios.denoise_file(
            stack, output, method, effort, report, progress, **given | solver_options(options, weights)
        )
    show([("noise", str(result.model or "none: no channel varies")), *(("warning", each) for each in result.warnings)])


@app.command()
def fit(
    series: Annotated[Path, Argument(metavar="SERIES", help=_SERIES)],
    output: Folder,
    echo_spacing_ms: float | None = option(None, "T", "Where the files don't give the times."),
    first_echo_ms: float | None = option(None, "T", "By default one spacing."),
    echo_times_ms: str | None = option(None, "T,T,...", "Each echo's time, in the file's order."),
    mask: Path | None = option(None, "FILE", "Nonzero where to fit. By default, above the noise."),
    cutoff_ms: float | None = option(None, "T", "Myelin water has a shorter T2. By default found.", min=5, max=500),
    window: list[str] | None = option(None, "NAME=T:T", "Also map this range of T2s, in ms: long=200:800."),
    regions: Path | None = option(None, "LABELS", "A label map. Each region gets a row in regions.csv."),
    slice_profile: str | None = option(None, "NAME|FILE", "ideal, sinc, gaussian, slr, or a table. By default found."),
    b1_map: Path | None = option(None, "FILE", "Measured flip angles over nominal, or in percent."),
    refocusing_deg: float | None = option(None, "A", "By default fitted. With --b1-map, the nominal angle."),
    regularization: str | None = option(None, "NAME", "chi-square (the default), l-curve, gcv or none."),
    method: str | None = option(None, "NAME", "Reconstructs k-space first; by default auto."),
    key: str | None = option(None, "NAME", "The variable, series, stack of slices or HDF5 dataset, among several."),
    options: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of [fit]: t1_s=1.5.")] = None,
) -> None:
    """Fit T2 and the myelin-water fraction, and write maps and a report."""
    from scenarios.commands.fitting_bids import is_dataset

    try:
        listed = None if echo_times_ms is None else list(map(float, re.split(r"[\s,;]+", echo_times_ms.strip(" ,;[]"))))
    except ValueError:
        raise typer.BadParameter("should be numbers, such as 10,20,30", param_hint="--echo-times-ms") from None
    named = dict(cutoff_s=cutoff_ms and cutoff_ms / 1e3, refocusing_deg=refocusing_deg, windows=windows_of(window))
    keys: dict[str, Any] = named | dict(slice_profile=slice_profile, regularization=regularization)
    keys = {name: value for name, value in keys.items() if value is not None} | fit_keys(options)
    keys |= dict(echo_spacing_ms=echo_spacing_ms, first_echo_ms=first_echo_ms, echo_times_ms=listed)
    keys |= dict(mask=mask, b1_map=b1_map, regions=regions, key=key)
    with progress_bar() as progress:
        if is_dataset(series) and not method:
            rows = list(scenarios.fit_dataset(series, output, progress, **keys).items())
        else:
            maps = scenarios.fit_file(series, output, progress, method=method, **keys)
            rows = [*maps.choices.lines(), ("report", str(output / "report.html"))]
    show(rows)


@app.command()
def export(
    file: Annotated[str, Argument(metavar="FILE", help="A measurement file, an MRI scanner's data, or a scenario.")],
    output: Annotated[
        Path, out("For a scan: .mrd or .h5 (ISMRMRD), .cfl (BART) or .seq (Pulseq). For a camera's patterns: a folder.")
    ],
    scale: int | None = option(None, "N", "Mirrors along a pixel's side.", min=1),
    mirrors: str | None = option(None, "HxW", "The mirror array, such as 1080x1920."),
    format: str = option("png", "png|bmp", "Of the patterns' 1-bit images."),
    overrides: Overrides = None,
) -> None:
    """Write a scan for other tools, its sequence for a scanner, or a camera's patterns for its mirrors."""
    scenarios.export(file, output, scale, sides_of(mirrors), format, overridden(overrides))


@app.command()
def dataset(
    scenario: Source, output: Folder, workers: Workers = None, scheduler: Scheduler = None, overrides: Overrides = None
) -> None:
    """Write a data set of truths and measurements, or finish one."""
    with progress_bar() as bar:
        samples = scenarios.dataset(scenario, output, overridden(overrides), bar, workers=workers, scheduler=scheduler)
    show([("samples", f"{len(samples):,}"), ("contact sheet", str(output / "contact-sheet.png"))])


@app.command()
def sweep(
    scenario: Source, output: Folder, workers: Workers = None, scheduler: Scheduler = None, overrides: Overrides = None
) -> None:
    """Try every combination of some keys' values, and plot the quality."""
    with progress_bar() as bar:
        metrics = scenarios.sweep(scenario, output, overridden(overrides), bar, workers=workers, scheduler=scheduler)
    from recon import InputError

    failed = f"{metrics['failed_points']} of {metrics['points']}"
    chosen = [(name, _in_words(metrics[name])) for name in ("best", "cheapest") if metrics[name]]
    show([*chosen, ("failed points", failed), ("report", str(output / "report.html"))])
    if "unmet" in metrics:
        raise InputError(f"sweep: {metrics['unmet']}")


def _in_words(values: dict[str, Any]) -> str:
    words = {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in values.items()}
    return ", ".join(f"{key.removeprefix('instrument.')} {value}" for key, value in words.items())


@app.command()
def design(scenario: Source, output: Folder, overrides: Overrides = None) -> None:
    """Design a camera's patterns, a sensor's selection or an MRI protocol."""
    with progress_bar() as progress:
        metrics = scenarios.design(scenario, output, overridden(overrides), progress)
    files = [("scenario", str(output / "scenario.toml")), ("report", str(output / "report.html"))]
    show([("design", metrics["verdict"]), *files])


@app.command()
def train(
    pictures: Annotated[str, Argument(metavar="PICTURES", help="A folder of clean pictures, or a glob.")],
    output: Annotated[Path, out("The .h5 file of weights to write.")],
    steps: int = option(300, "N", "Of the optimiser."),
    batch: int = option(8, "N", "Scenes in each step."),
    seed: int = option(0, "N", "Of all randomness."),
    start: Path | None = option(None, "FILE.h5", "Weights to start from. By default those that ship."),
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start from random weights.")] = False,
) -> None:
    """Fine-tune the prior of --effort best on your own pictures, or finish doing so."""
    options: dict[str, Any] = dict(steps=steps, batch=batch, seed=seed, start=start, from_scratch=from_scratch)
    with progress_bar() as progress:
        record = scenarios.train(pictures, output, progress, **options)
    scores = f"{record['before_db']:.2f} dB before, {record['after_db']:.2f} dB after"
    counts = f"{record['pictures']} learned from, {len(record['held_out'])} held out"
    show([("pictures", counts), ("denoising those held out", scores), ("weights", str(output))])


@app.command()
def serve(
    scenario: Source,
    port: int = option(5555, "P", "0 picks a free one.", min=0, max=65535),
    host: str = option("127.0.0.1", "ADDRESS", "To listen on. Anyone who reaches it controls the camera."),
    virtual_time: Annotated[bool, Option("--virtual-time", help="Run as fast as frames are taken.")] = False,
    overrides: Overrides = None,
) -> None:
    """Serve a simulated camera over ZeroMQ, until Ctrl-C."""
    ready = partial(print, "serving on", flush=True)
    scenarios.serve(scenario, port, overridden(overrides), host=host, paced=not virtual_time, ready=ready)


@app.command()
def capture(
    address: Annotated[str, Argument(metavar="ADDRESS", help="Of a served camera: tcp://127.0.0.1:5555.")],
    frames: Annotated[int, Option(metavar="N", min=1, help="For the camera to take.")],
    output: NewMeasurement,
    pictures: Path | None = option(None, "OUT", "Also reconstruct each frame as it arrives, into a .npy or .tif file."),
    effort: str = option("live", EFFORTS, "Of those pictures. If they fall too far behind, frames are lost."),
) -> None:
    """Start a served camera, and record its frames."""
    from scenarios.commands.summary import worded

    with progress_bar() as progress:
        status = scenarios.capture(address, output, frames, progress, pictures=pictures, effort=effort)
    show(worded(status))


@app.command()
def vectors(scenario: Source, output: Folder, overrides: Overrides = None) -> None:
    """Write a block sensor's golden vectors, and their waveform."""
    scenarios.vectors(scenario, output, overridden(overrides))


@app.command()
def inspect(
    file: Annotated[Path, Argument(metavar="FILE.h5|DIR", help="A measurement file, or a data set.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Describe, verify and diagnose a measurement file or a data set."""
    from scenarios.commands.summary import worded

    facts = scenarios.inspect(file)
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        show([*worded(facts), *(("warning", each) for each in facts.get("warnings", ()))])
