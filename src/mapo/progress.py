"""How long-running work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes what is going on, as "Stage: detail", and the share of the work that is done."""
