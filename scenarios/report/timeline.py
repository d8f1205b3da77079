"""The part of a report that shows a device's timing."""

from typing import Any

import numpy as np

from camera_sim import Device
from camera_sim.device.timing import DELIVERED
from scenarios.report.page import Section, plot

_DRAWN_FRAMES = 24
_DRAWN_GATES = 256
TIMELINE_NAMES = ("timeline.png", "fifo.png", "latency.png")


def timeline_section(device: Device) -> Section:
    shots = device.timeline.history
    ms = 1e3 / float(device.mode.clock_hz)

    def stages(axes: Any) -> None:
        for shot in (shown := shots[:_DRAWN_FRAMES]):
            exposed = shot.start + shot.mode.exposure
            colour = "C3" if shot.fate != DELIVERED else f"C{9 * (shot.number % 2)}"
            spans: list[Any] = [[(shot.sent, shot.ended)], [(exposed, shot.converted)], [(shot.start, exposed)]]
            patterns = shot.mode.setup.operator.reading_shape[-1]
            if not shot.mode.readout and patterns * len(shown) <= _DRAWN_GATES:
                closing = np.linspace(shot.start, exposed, patterns + 1)[1:]
                spans[2] = [(end - 1e3 * shot.mode.setup.settings["exposure_s"] / ms, end) for end in closing]
            for row, each in enumerate(spans):
                bars = [(ms * start, ms * (end - start)) for start, end in each if start is not None and end]
                axes.broken_barh(bars, (row - 0.35, 0.7), color=colour, linewidth=0)
        if missed := [ms * tick for tick in device.timeline.missed if tick <= shown[-1].converted]:
            axes.plot(missed, [2.5] * len(missed), "kx")
        axes.set_yticks(range(3), ["link", "conversion", "exposure"])

    def fill(axes: Any) -> None:
        queued = [shot for shot in shots if shot.fate not in ("fifo_overflows", "aborted")]
        steps = sorted([(0, 0), *((shot.converted, 1) for shot in queued), *((shot.ended or 0, -1) for shot in queued)])
        axes.step([ms * tick for tick, _ in steps], np.cumsum([step for _, step in steps]), where="post")
        axes.axhline(device.timeline.interface.fifo_frames, color="k", linestyle="--", linewidth=1, label="capacity")
        axes.yaxis.get_major_locator().set_params(integer=True)

    def latency(axes: Any) -> None:
        delivered = [shot for shot in shots if shot.fate == DELIVERED]
        latencies = [ms * ((shot.ended or 0) - shot.start) for shot in delivered]
        axes.plot([shot.number for shot in delivered], latencies, ".")
        if lost := [shot.number for shot in shots if shot.fate != DELIVERED]:
            axes.plot(lost, [0] * len(lost), "C3x", label="lost", clip_on=False)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])

    caption = "The first frames: red ones were lost, and crosses are missed triggers"
    figures = [plot("timeline", caption, "time, ms", "", stages)]
    figures.append(plot("fifo", "Frames in the FIFO", "time, ms", "frames", fill))
    figures.append(plot("latency", "From the start of exposure to the host", "frame", "latency, ms", latency))
    return Section("Timing", figures=figures)
