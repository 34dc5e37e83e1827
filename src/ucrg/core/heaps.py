"""Keeping a long job's memory level, in the processes that ucrg itself starts."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def limit_heaps(cores: int) -> None:
    """Keep this process to one heap for each of its `cores`, unless the user has set a number.

    glibc allows eight, and memory freed in one serves no other. Short-lived threads take them in
    turn, so each grows in time to the size of the largest task. With fewer than one for each core,
    the threads that decode LAZ queue at the heap's lock.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, cores)
