"""Turn Ctrl-C into a flag that a solver's callback can poll."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any


class Interrupt:
    """While entered, Ctrl-C sets ``pressed`` instead of raising `KeyboardInterrupt`.

    Python runs signal handlers between bytecodes of the main thread, so a solver has to call back into
    Python for the flag to change, or be run through `watch`.
    """

    def __init__(self) -> None:
        self.pressed = False
        self._previous: Any = None

    def __enter__(self) -> Interrupt:
        self.pressed = False
        self._previous = None
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._previous = signal.signal(signal.SIGINT, self._press)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._previous is None:
            return
        signal.signal(signal.SIGINT, self._previous)

    def watch(self, work: Callable[[], object], cancel: Callable[[], object]) -> None:
        """Run a solver that releases the interpreter lock in a thread, and cancel it on Ctrl-C."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            try:
                while not wait([future], timeout=0.05).done:
                    if self.pressed:
                        cancel()
            except BaseException:
                cancel()
                raise
            future.result()

    def _press(self, number: int, frame: Any) -> None:
        self.pressed = True
