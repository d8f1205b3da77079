import os
import subprocess
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin against the other workers
if "PYTEST_XDIST_WORKER" in os.environ:  # every core is busy already. Tests of threads ask for their own
    os.environ.setdefault("NUMBA_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

from scenarios.cli import main
from scenarios.pictures import builtin

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scene():
    picture = builtin("camera", 128)[16:80, 32:96].astype(float)
    return picture / picture.max()


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr("recon.measurement.basics.threads._count", lambda: 3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fewphoton(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder, check its exit status, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["fewphoton", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def python(tmp_path):
    """Run code in a process of its own."""

    def run(code, *arguments, **options):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **options)

    return run
