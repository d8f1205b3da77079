"""Denoising from file to file."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.denoiser import noisy_image, with_stated
from recon.formats.stack import Stack
from recon.formats.stacks import check_stack_output, read_stack, write_stack
from recon.formats.suffixes import can, function_for
from recon.measurement.basics import PathLike, Progress, naming
from recon.measurement.io.atomic import filling, refuse_inputs


def denoise_file(
    path: PathLike,
    output: PathLike,
    method: str = "auto",
    effort: str = "normal",
    report: PathLike | None = None,
    progress: Progress | None = None,
    *,
    key: str | None = None,
    mask: PathLike | None = None,
    **options: Any,
) -> recon.Denoised:
    """Denoise a stack into the format that `output` names, honouring what its file says of it.

    Args:
        report: A folder that also gets a report.
        key: The variable, in a file with several.
        mask: A file that is nonzero where values count.
        options: As for `recon.denoise`, but `dark` and `flat` may name files. They override the file's own header,
            except that `bad_bands` adds to its list.
    """
    path, output = Path(path), Path(output)
    if can("measurement", path):
        image, axis, sigma = noisy_image(function_for("measurement", path)(path))
        stack = Stack(image, "measurement", [path], channel_axis=axis, sigma=sigma)
    else:
        stack = read_stack(path, key)
    given: dict[str, Any] = {name: value for name, value in (options | {"mask": mask}).items() if value is not None}
    inputs = [path, *stack.files]
    for name in ("mask", "dark", "flat"):
        if isinstance(given.get(name), str | os.PathLike):
            other = read_stack(Path(given[name]), None, f"a file that holds the {name} alone")
            is_series = name != "mask" and other.array.ndim == 3 and other.channel_axis in (0, 2)
            given[name] = np.moveaxis(other.array, other.channel_axis or 0, 0) if is_series else other.array
            inputs += other.files
    refuse_inputs(output, inputs)
    check_stack_output(output, stack)
    options = {"channel_axis": stack.channel_axis, "no_data": stack.no_data} | with_stated(given, stack.sigma)
    options["bad_bands"] = [*stack.bad_bands, *given.get("bad_bands", ())]
    with naming(path):
        result = recon.denoise(stack.array, method, effort, progress, **options)
    with ExitStack() as pending:
        if report is not None:
            from scenarios.report.denoising import write_denoising_report

            write_denoising_report(pending.enter_context(filling(report, inputs)), stack, result, method)
        write_stack(output, result.image, result.layout.order[0], stack)
    return result
