"""A hash table that numbers distinct triples of integers: voxels, raster cells, exact positions."""

import numpy as np

from ucrg.core.arrays import Array, for_kernel
from ucrg.core.kernels import inlined, kernel, non_allocating_kernel


class Cells:
    """Numbers (N, 3) int64 keys from 0, in the order in which they are first seen."""

    def __init__(self, room: int = 1024) -> None:
        self._count = 0
        self._make_room(room)

    def _make_room(self, room: int) -> None:
        room = 1 << int(room).bit_length()
        self._keys, self.slots = np.empty((room, 3), np.int64), np.full(4 * room, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Array:
        """(len, 3) the key of each number."""
        return self._keys[: self._count]

    def add(self, keys: Array) -> Array:
        """(N,) int32 numbers of `keys`, new ones for those not seen before."""
        keys = for_kernel(keys, np.int64)
        numbers, done = np.empty(len(keys), np.int32), 0
        while True:
            done, self._count = _add(self.slots, self._keys, self._count, keys, numbers, done)
            if done == len(keys):
                return numbers
            known = self.keys
            self._make_room(len(known) * (1 if len(known) > 100_000 else 4))
            _add(self.slots, self._keys, 0, known, np.empty(len(known), np.int32), 0)

    def find(self, keys: Array) -> Array:
        """(N,) int32 numbers of `keys`, or -1."""
        return _find(self.slots, self._keys, for_kernel(keys, np.int64))


def cell_keys(xyz: Array, size: float) -> Array:
    """(N, 3) the voxel of each finite point, on a grid through the origin."""
    return _floored(for_kernel(xyz, np.float64), size, 3)


def column_keys(xyz: Array, size: float) -> Array:
    """(N, 3) the square under each finite point; the third number is 0."""
    return _floored(for_kernel(xyz, np.float64), size, 2)


@kernel
def _floored(xyz: Array, size: float, axes: int) -> Array:
    keys = np.zeros((len(xyz), 3), np.int64)
    for i in range(len(xyz)):
        for d in range(axes):
            keys[i, d] = np.floor(xyz[i, d] / size)
    return keys


@inlined
def slot_of(slots: Array, known: Array, x: int, y: int, z: int) -> int:
    """The slot that holds the key's number, or the empty one where it belongs."""
    a, b, c = x >> 1, y >> 1, z >> 1  # Each cube of eight keys shares a line of the cache.
    mixed = (a ^ (a >> 29)) * 0x2545F4914F6CDD1D + (b ^ (b >> 29)) * 0x5851F42D4C957F2D
    mixed = (mixed + (c ^ (c >> 29))) * 0x27BB2EE687B0B0FD
    slot = ((mixed >> 32) ^ (x & 1 | (y & 1) << 1 | (z & 1) << 2)) & (len(slots) - 1)
    while slots[slot] >= 0:
        n = slots[slot]
        if known[n, 0] == x and known[n, 1] == y and known[n, 2] == z:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@non_allocating_kernel
def _add(
    slots: Array, known: Array, count: int, keys: Array, numbers: Array, start: int
) -> tuple[int, int]:
    """Number `keys` from `start` until the table is full; return how far it got, and the count."""
    for i in range(start, len(keys)):
        slot = slot_of(slots, known, keys[i, 0], keys[i, 1], keys[i, 2])
        if slots[slot] < 0:
            if count == len(known):
                return i, count
            for d in range(3):
                known[count, d] = keys[i, d]
            slots[slot] = count
            count += 1
        numbers[i] = slots[slot]
    return len(keys), count


@kernel
def _find(slots: Array, known: Array, keys: Array) -> Array:
    numbers = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        numbers[i] = slots[slot_of(slots, known, keys[i, 0], keys[i, 1], keys[i, 2])]
    return numbers
