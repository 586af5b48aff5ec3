"""The error that users are meant to read."""

from collections.abc import Sequence

_MOST_LISTED = 200


class UserError(Exception):
    """A mistake in the config or the data. Its message names the cause and the remedy."""


def raise_problems(problems: Sequence[str]) -> None:
    """Raises one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        lines = [f"found {len(problems)} problems:", *problems[:_MOST_LISTED]]
        if len(problems) > _MOST_LISTED:
            lines.append(f"... and {len(problems) - _MOST_LISTED} more.")
        raise UserError("\n  ".join(lines))
