"""Progress on a terminal, for whatever outlasts a short wait."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rpmodels.progress import Progress, watch

QUIET_SECONDS = 1.5


@contextmanager
def live_progress() -> Iterator[None]:
    """Show the latest progress report on standard error, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    latest = [Progress("Working")]
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(latest, finished), daemon=True)
    painter.start()
    try:
        with watch(lambda progress: latest.__setitem__(0, progress)):
            yield
    finally:
        finished.set()
        painter.join()


def _paint(latest: list[Progress], finished: threading.Event) -> None:
    began = time.monotonic()
    if finished.wait(QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        while not finished.is_set():
            status.update(Text(f"{line(latest[0])}  {time.monotonic() - began:.0f} s"))
            finished.wait(0.1)


def line(progress: Progress) -> str:
    """One report as text."""
    parts = [progress.stage]
    if progress.done is not None:
        parts.append(f"{progress.done:,}" + ("" if progress.total is None else f"/{progress.total:,}"))
    if progress.guarantee is not None and progress.upper_bound is not None:
        parts.append(f"guarantee {progress.guarantee:.6g}, upper bound {progress.upper_bound:.6g}")
    return "  ".join(parts)
