"""What the commands show."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """A progress callback that draws a bar, or None if nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True)
    task = bar.add_task("starting", total=1)

    def update(step: str, done: float) -> None:
        bar.update(task, description=step, completed=done)
        bar.start()  # no sooner, since workers can't be forked once its thread runs

    try:
        yield update
    finally:
        bar.stop()


def show(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print("".join(letter if letter.isprintable() else "?" for letter in f"{name:{width}}  {value}"))
