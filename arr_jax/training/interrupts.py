"""Lets a run save before Ctrl-C or SIGTERM stops it."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C or SIGTERM sets. A second Ctrl-C interrupts at once."""
    asked = threading.Event()

    def note(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                previous = signal.signal(number, note) or signal.SIG_DFL
                restore.callback(signal.signal, number, previous)
        yield asked
