"""The error that users are meant to read."""

from collections.abc import Sequence

_MOST_LISTED = 200


class UserError(Exception):
    """A mistake in the config or the data. Its message names the cause and the remedy."""


def listing(problems: Sequence[str]) -> UserError:
    """An error that lists these problems, up to a limit."""
    if len(problems) == 1:
        return UserError(problems[0])
    lines = [f"found {len(problems)} problems:", *problems[:_MOST_LISTED]]
    if len(problems) > _MOST_LISTED:
        lines.append(f"... and {len(problems) - _MOST_LISTED} more.")
    return UserError("\n  ".join(lines))


def raise_problems(problems: Sequence[str]) -> None:
    if problems:
        raise listing(problems)
