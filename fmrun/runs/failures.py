"""Failures that aren't fmrun's own faults, in words."""

import re
import signal

from fmrun.errors import Interrupted, UserError

LOWER_MEMORY = (
    "Lower micro_batch for training, which leaves the result the same, or batch_size for sample, eval and tune."
)


def explain(error: BaseException) -> str | None:
    """None for anything that deserves its traceback."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, Interrupted):
        return f"Stopped by {signal.Signals(error.signal).name}."
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{where}. Whatever was saved before is intact."
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error)):
        return f"Out of memory. {LOWER_MEMORY}"
    return None
