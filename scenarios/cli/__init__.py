"""The `fewphoton` command. Nothing heavy is imported until a command runs."""

import _thread
import gc
import logging
import signal
import sys
import threading

import recon
from scenarios.cli.commands import app

_BAD_INPUT = 2
_INTERRUPTED = 130  # Typer's status for Ctrl-C


def main() -> None:
    """Run the command line. Bad input ends in one message and exit status 2."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage; looking for it slows the start
    sys.modules.setdefault("coverage", None)  # type: ignore[arg-type]  # numba would import it, and not use it
    logging.basicConfig(format="%(message)s", handlers=[logging.StreamHandler()])
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so no partial output stays
    sys.unraisablehook = _signal_again
    try:
        app(prog_name="fewphoton")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            _fail("interrupted", _INTERRUPTED)
        raise
    except MemoryError:
        _fail("out of memory; try a smaller image, or fewer measurements")
    except ValueError as error:
        if not isinstance(error, recon.InputError):
            raise
        _fail(str(error))
    finally:
        gc.freeze()  # or Python spends a tenth of a short run collecting numba's objects on its way out


def _signal_again(lost: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that lands in a clean-up callback, and h5py runs many of those."""
    if lost.exc_type not in (KeyboardInterrupt, SystemExit):
        sys.__unraisablehook__(lost)
        return
    number = signal.SIGTERM if lost.exc_type is SystemExit else signal.SIGINT
    threading.Timer(0.01, _thread.interrupt_main, [number]).start()


def _fail(message: str, status: int = _BAD_INPUT) -> None:
    print(f"fewphoton: {message}", file=sys.stderr)
    sys.exit(status)
