"""What the page is told when work fails. The server goes on, so that answers can still be saved."""

import logging

from ucrg.core.errors import UcrgError


def described(error: Exception) -> str:
    if isinstance(error, UcrgError):
        return str(error)
    if isinstance(error, OSError | MemoryError):
        return f"{str(error) or 'Out of memory'}. Check the path, the disk and the memory."
    logging.getLogger("ucrg").error("A fault in ucrg itself:", exc_info=error)
    return f"A fault in ucrg itself ({error!r}). The terminal has the details."
