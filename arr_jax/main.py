"""The entry point: it runs one command, and turns its failure into a message and a status."""

import logging
import signal
import sys
from collections.abc import Sequence

from arr_jax.cli import flags
from arr_jax.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if not argv:
        print(flags.INTRODUCTION, file=sys.stderr)
        return 1
    logger = logging.getLogger("arr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it also raises.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        parsed = flags.parse(argv)
        from arr_jax.cli import dispatch  # Not at the top, where JAX would slow --help.

        dispatch.run(*parsed)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130
    except Exception as error:
        from arr_jax.parallel import devices

        if not (cause := devices.explain(error)):
            raise
        print(f"error: {cause}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


if __name__ == "__main__":
    sys.exit(main())
