"""Denoising from file to file."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.denoiser import noisy_image, with_stated
from recon.formats import measurements
from recon.formats.scanners import consoles
from recon.formats.stack import Stack
from recon.formats.stacks import check_stack_output, is_folder, read_beside, read_stack, write_bands
from recon.formats.suffixes import function_for
from recon.measurement.basics import Array, PathLike, Progress, naming
from recon.measurement.io.atomic import refuse_inputs
from recon.measurement.io.outputs import Output, with_parts
from recon.solve import check_method, check_options, check_weights
from recon.solvers.denoisers import DENOISERS
from recon.stacks.layout import Layout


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
        key: The variable, struct field or HDF5 dataset, in a file with several.
        mask: A file that is nonzero where values count.
        options: As for `recon.denoise`, but `dark` and `flat` may name files. They override the file's own header,
            except that `bad_bands` adds to its list.
    """
    path, output = Path(path), Path(output)
    if options.get("weights"):  # here, so that the message doesn't blame the stack
        check_weights(
            check_options([check_method(method, DENOISERS)], {"effort": effort, "weights": options["weights"]})
        )
    if measurements.holds_measurement(path, key) and not consoles.holds_images(path):
        image, axis, sigma = noisy_image(measurements.read(path))
        stack = Stack(image, "measurement", measurements.files_of(path), channel_axis=axis, sigma=sigma)
    else:
        stack = read_stack(path, key)
    given: dict[str, Any] = {name: value for name, value in (options | {"mask": mask}).items() if value is not None}
    inputs = [path, *stack.files, *filter(None, [given.get("weights")])]
    for name in ("mask", "dark", "flat"):
        if isinstance(given.get(name), str | os.PathLike):
            values, other = read_beside(Path(given[name]), stack, name)
            is_series = name != "mask" and values.ndim == 3 and other.channel_axis in (0, 2)
            given[name] = np.moveaxis(values, other.channel_axis or 0, 0) if is_series else values
            inputs += other.files
    options = {"channel_axis": stack.channel_axis, "no_data": stack.no_data} | with_stated(given, stack.sigma)
    options["bad_bands"] = [*stack.bad_bands, *given.get("bad_bands", ())]
    if stack.alpha is not None and stack.alpha.any():
        with naming(path):
            options["mask"] = _visible(stack.alpha, Layout.of(stack.array.shape, options["channel_axis"]), given)
    refuse_inputs(output, inputs)
    parts = check_stack_output(output, stack)
    names = [part.name for part in parts]
    with ExitStack() as pending:
        if report is not None:
            from scenarios.report.denoising import denoising_names, write_denoising_report

            besides = parts if is_folder(output) else [output, *parts]
            pages = Output(report, "denoising", denoising_names(check_method(method, DENOISERS)), inputs, besides)
            page_scratch = pending.enter_context(pages.filling())
        is_bands = is_folder(output)
        target = Output(output, "bands", names, inputs).filling() if is_bands else with_parts(output, names, inputs)
        scratch = pending.enter_context(target)
        with naming(path):
            result = recon.denoise(stack.array, method, effort, progress, **options)
        if report is not None:
            write_denoising_report(page_scratch, stack, result, method)
        if is_bands:
            write_bands(scratch, result.image, stack)
        else:
            function_for("write", output)(scratch, result.image, result.layout.order[0], stack)
    return result


def _visible(alpha: Array, layout: Layout, given: dict[str, Any]) -> Array:
    """The mask, without what is wholly transparent. Programs leave any colour there."""
    visible = layout.stacked(np.broadcast_to(alpha > 0, layout.shape))
    return layout.restored(visible & layout.stacked_mask(np.asarray(given["mask"])) if "mask" in given else visible)
