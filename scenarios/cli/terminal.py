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

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda step, done: bar.update(task, description=step, completed=done, total=1)


def show(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print("".join(letter if letter.isprintable() else "?" for letter in f"{name:{width}}  {value}"))
