"""Input past a stated limit is refused before memory is spent on it."""

import struct
import zlib

import nibabel
import numpy as np
import pytest

resource = pytest.importorskip("resource")
COMMANDS = [
    "simulate single-pixel --set=scene.builtin=cube --set=scene.size=8192 -o m.h5",
    "simulate hadamard --set=instrument.measurements=100000000000 -o m.h5",
    "simulate single-pixel --set=instrument.block=128 --set=instrument.stride=1 -o m.h5",
    "simulate single-pixel --set=scene.path=huge.png -o m.h5",
    "simulate block-sensor --set=instrument.frames=10000000000 -o m.h5",
    "simulate cpmg --set=scene.size=512 --set=instrument.echoes=400 --set=instrument.coils=128 -o m.h5",
    "simulate cpmg --set=scene.size=8000 -o m.h5",
    "import few.npy --patterns=hadamard-natural --shape=100000x100000 -o m.h5",
    "denoise huge.nii -o d.npy",
    "fit huge.nii --echo-spacing-ms=10 -o maps",
    "dataset dataset-hadamard --set=dataset.count=100000000000 -o d",
    "sweep study-adc --set=sweep.repeats=1000000 -o d",
    "export small.h5 --mirrors=100000x100000 -o dmd",
]
CAPPED = """
import contextlib, io, resource, sys, psutil, scipy.ndimage, scenarios.cli, camera_sim.scenes.leaves
scenarios.simulate("hadamard", "small.h5", {"scene.size": 8})
cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for command in sys.argv[1:]:
    sys.argv = ["fewphoton", *command.split()]
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        try:
            scenarios.cli.main()
        except SystemExit as stop:
            print(stop.code, printed.getvalue().strip())
"""


def test_oversized_input_is_refused_within_half_a_gigabyte(python, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    start = chunk(b"IHDR", struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + start + chunk(b"IDAT", zlib.compress(bytes(100))))
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 300, 32))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    np.save(tmp_path / "few.npy", np.ones(4))
    result = python(CAPPED, *COMMANDS)
    lines = result.stdout.splitlines()
    assert len(lines) == len(COMMANDS), result.stderr
    for command, line in zip(COMMANDS, lines, strict=True):
        assert line.startswith("2 "), command
        assert "the limit" in line or "less than or equal to" in line, (command, line)
