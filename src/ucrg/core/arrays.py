"""Array types. Docstrings give shapes in N points, M sources and K classes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

NO_CLASS = 255
"""In a uint8 array of class indices: no prediction, or a label that is ignored."""


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles writable and read-only arguments separately."""
    view = array.view()
    view.flags.writeable = False
    return view
