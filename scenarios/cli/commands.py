"""Each command is a thin wrapper over one public function."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import scenarios
from scenarios.cli.arguments import (
    DENOISERS,
    EFFORTS,
    METHODS,
    Folder,
    MeasurementFile,
    NewMeasurement,
    Overrides,
    Report,
    Scheduler,
    SolverOptions,
    Source,
    Workers,
    overridden,
    sides_of,
    solver_options,
)
from scenarios.cli.terminal import progress_bar, show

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
def _options(
    _: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def run(
    scenario: Source,
    output: Folder,
    overrides: Overrides = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"Repeat it to compare several: {METHODS}.")
    ] = None,
    effort: Annotated[str | None, Option(metavar=EFFORTS, help="Time against quality.")] = None,
) -> None:
    """Simulate, reconstruct and write a report."""
    solver = {"solver.method": ",".join(method or ()), "solver.effort": effort}
    with progress_bar() as progress:
        metrics = scenarios.run(
            scenario, output, overridden(overrides) | {key: value for key, value in solver.items() if value}, progress
        )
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
    readings: Annotated[
        Path,
        Argument(
            metavar="READINGS",
            help="[block, measurement] or [measurement]: .npy, .npz, .mat or CSV. Or an ISMRMRD file.",
        ),
    ],
    output: NewMeasurement,
    patterns: Annotated[
        Path | None,
        Option(metavar="FILE", help="A matrix, a manifest, a folder of images, or a name such as hadamard-natural."),
    ] = None,
    shape: Annotated[str | None, Option(metavar="HxW", help="The image's height and width.")] = None,
    block: Annotated[
        int | None, Option(metavar="N", help="Side of a block. Without it, a pattern covers the image.")
    ] = None,
    pairs: Annotated[bool, Option("--pairs", help="Each pattern was followed by its complement.")] = False,
    pixel_order: Annotated[
        str, Option(metavar="row|column", help="Of a flattened pattern. MATLAB's is column.")
    ] = "row",
    channel_axis: Annotated[int | None, Option(metavar="N", help="Of a spectrometer's readings.")] = None,
    dead_share: Annotated[float, Option(metavar="D", help="A counter's dead time over its gate.")] = 0.0,
    noise: Annotated[
        str | None, Option(metavar="poisson|gaussian", help="By default poisson, if the readings can be counts.")
    ] = None,
    sigma: Annotated[float | None, Option(metavar="S", help="Of Gaussian noise. Estimated if not given.")] = None,
    background: Annotated[float, Option(metavar="B", help="The mean reading with the scene dark.")] = 0.0,
    key: Annotated[str | None, Option(metavar="NAME", help="The readings' variable or column, among several.")] = None,
    patterns_key: Annotated[str | None, Option(metavar="NAME", help="The patterns' variable, among several.")] = None,
    report: Report = None,
) -> None:
    """Turn a lab's readings into a measurement file."""
    options: dict[str, Any] = {
        "pairs": pairs,
        "pixel_order": pixel_order,
        "channel_axis": channel_axis,
        "dead_share": dead_share,
        "noise": noise,
        "sigma": sigma,
        "background": background,
        "key": key,
        "patterns_key": patterns_key,
    }
    with progress_bar() as progress:
        scenarios.import_files(readings, patterns, sides_of(shape), output, report, progress, block=block, **options)


@app.command()
def reconstruct(
    file: MeasurementFile,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A .npy, .npz, .mat, .tif or .png file.")],
    method: Annotated[str, Option(metavar="NAME", help=f"{METHODS}.")] = "auto",
    effort: Annotated[str, Option(metavar=EFFORTS, help="Time against quality.")] = "normal",
    report: Report = None,
    options: SolverOptions = None,
    save_dictionary: Annotated[Path | None, Option(metavar="FILE.h5", help="Save the learned atoms.")] = None,
    uncertainty: Annotated[bool, Option("--uncertainty", help="Also write standard deviations, to OUT-sigma.")] = False,
) -> None:
    """Recover the image from a measurement file."""
    with progress_bar() as progress:
        scenarios.reconstruct_file(
            file, output, method, effort, report, progress, save_dictionary, uncertainty, **solver_options(options)
        )


@app.command()
def denoise(
    stack: Annotated[
        Path,
        Argument(metavar="STACK", help="A folder of bands, or a PNG, TIFF, NumPy, MATLAB, ENVI, NIfTI or .h5 file."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Its suffix picks the format; none makes a folder.")
    ],
    method: Annotated[str, Option(metavar="NAME", help=f"auto, {DENOISERS}.")] = "auto",
    effort: Annotated[str, Option(metavar=EFFORTS, help="Time against quality.")] = "normal",
    sigma: Annotated[
        float | None, Option(metavar="S", help="The noise. Estimated for each channel if not given.")
    ] = None,
    channel_axis: Annotated[int | None, Option(metavar="N", help="By default the last, unless the file says.")] = None,
    noise: Annotated[str | None, Option(metavar="gaussian|rician", help="By default judged from the values.")] = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="Nonzero where values count; others pass through.")
    ] = None,
    no_data: Annotated[
        float | None, Option(metavar="V", help="A value that marks holes, such as -9999 or nan.")
    ] = None,
    bad_band: Annotated[
        list[int] | None, Option(metavar="N", help="A channel to pass through, from 0. Repeatable.")
    ] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="The variable, among several.")] = None,
    report: Report = None,
    options: SolverOptions = None,
) -> None:
    """Remove noise from a picture, a cube or a series."""
    given = {"sigma": sigma, "channel_axis": channel_axis, "noise": noise, "no_data": no_data, "bad_bands": bad_band}
    with progress_bar() as progress:
        scenarios.denoise_file(
            stack, output, method, effort, report, progress, key=key, mask=mask, **given, **solver_options(options)
        )


@app.command()
def fit(
    series: Annotated[
        Path,
        Argument(
            metavar="SERIES", help="A measurement, ISMRMRD, 4-D NIfTI or .mat file, or a folder of NIfTI or DICOM."
        ),
    ],
    output: Folder,
    echo_spacing_ms: Annotated[float | None, Option(metavar="T", help="Where the files don't give the times.")] = None,
    first_echo_ms: Annotated[float | None, Option(metavar="T", help="By default one spacing.")] = None,
    echo_times_ms: Annotated[
        str | None, Option(metavar="T,T,...", help="Each echo's time, in the file's order.")
    ] = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="Nonzero where to fit. By default, above the noise.")
    ] = None,
    cutoff_ms: Annotated[float, Option(metavar="T", min=5, max=500, help="Myelin water has a shorter T2.")] = 40,
    refocusing_deg: Annotated[float | None, Option(metavar="A", help="By default fitted in each voxel.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="Reconstructs k-space first; by default auto.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="The variable, among several.")] = None,
    options: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of [fit]: t1_s=1.5.")] = None,
) -> None:
    """Fit T2 and the myelin-water fraction, and write maps and a report."""
    from recon.relaxometry.options import FitOptions

    try:
        listed = None if echo_times_ms is None else list(map(float, re.split(r"[\s,;]+", echo_times_ms.strip(" ,;[]"))))
    except ValueError:
        raise typer.BadParameter("should be numbers, such as 10,20,30", param_hint="--echo-times-ms") from None
    keys = {key.strip().lower().removeprefix("fit."): value for key, value in overridden(options).items()}
    settings = FitOptions.checked({"cutoff_s": cutoff_ms / 1e3, "refocusing_deg": refocusing_deg} | keys)
    with progress_bar() as progress:
        scenarios.fit_file(
            series,
            output,
            progress,
            echo_spacing_ms=echo_spacing_ms,
            first_echo_ms=first_echo_ms,
            echo_times_ms=listed,
            mask=mask,
            key=key,
            method=method,
            **dict(settings),
        )
    show([("report", str(output / "report.html"))])


@app.command()
def export(
    file: MeasurementFile,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="For a scan: .mrd or .h5 (ISMRMRD), or .cfl (BART). For a camera's patterns: a folder.",
        ),
    ],
    scale: Annotated[int | None, Option(metavar="N", min=1, help="Mirrors along a pixel's side.")] = None,
    mirrors: Annotated[str | None, Option(metavar="HxW", help="The mirror array, such as 1080x1920.")] = None,
) -> None:
    """Write a scan for other tools, or a camera's patterns for its mirrors."""
    scenarios.export(file, output, scale, sides_of(mirrors))


@app.command()
def dataset(
    scenario: Source, output: Folder, workers: Workers = None, scheduler: Scheduler = None, overrides: Overrides = None
) -> None:
    """Write a data set of truths and measurements, or finish one."""
    with progress_bar() as progress:
        samples = scenarios.dataset(
            scenario, output, overridden(overrides), progress, workers=workers, scheduler=scheduler
        )
    show([("samples", f"{len(samples):,}"), ("contact sheet", str(output / "contact-sheet.png"))])


@app.command()
def sweep(
    scenario: Source, output: Folder, workers: Workers = None, scheduler: Scheduler = None, overrides: Overrides = None
) -> None:
    """Try every combination of some keys' values, and plot the quality."""
    with progress_bar() as progress:
        metrics = scenarios.sweep(
            scenario, output, overridden(overrides), progress, workers=workers, scheduler=scheduler
        )
    show(
        [
            ("failed points", f"{metrics['failed_points']} of {metrics['points']}"),
            ("report", str(output / "report.html")),
        ]
    )


@app.command()
def serve(
    scenario: Source,
    port: Annotated[int, Option(metavar="P", min=0, max=65535, help="0 picks a free one.")] = 5555,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="To listen on. Anyone who reaches it controls the camera.")
    ] = "127.0.0.1",
    virtual_time: Annotated[bool, Option("--virtual-time", help="Run as fast as frames are taken.")] = False,
    overrides: Overrides = None,
) -> None:
    """Serve a simulated camera over ZeroMQ, until Ctrl-C."""
    scenarios.serve(
        scenario,
        port,
        overridden(overrides),
        host=host,
        paced=not virtual_time,
        ready=lambda at: print(f"serving on {at}", flush=True),
    )


@app.command()
def capture(
    address: Annotated[str, Argument(metavar="ADDRESS", help="Of a served camera: tcp://127.0.0.1:5555.")],
    frames: Annotated[int, Option(metavar="N", min=1, help="For the camera to take.")],
    output: NewMeasurement,
) -> None:
    """Start a served camera, and record its frames."""
    from scenarios.commands.summary import worded

    with progress_bar() as progress:
        status = scenarios.capture(address, output, frames, progress)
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
