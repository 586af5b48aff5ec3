"""Lets a run save before Ctrl-C or SIGTERM stops it."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Sets the event at the first signal. A second Ctrl-C interrupts at once."""
    asked = threading.Event()

    def note(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                restore.callback(
                    signal.signal, number, signal.signal(number, note) or signal.SIG_DFL
                )
        yield asked
