"""The progress bar of long computations."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def bar(label: str, total: int, show: bool) -> Iterator[Callable[..., None]]:
    """Gives a function that moves the bar on and sets its note. The bar is on standard error."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    display = progress.Progress(
        *columns,
        console=Console(stderr=True),
        disable=not show,
        refresh_per_second=2,
        redirect_stdout=False,
    )
    with display if show else contextlib.nullcontext():
        task = display.add_task("", total=total)
        yield lambda note="", by=1: display.update(task, advance=by, description=note)
