"""Sets of row numbers, as short text."""

import base64
import zlib
from functools import lru_cache

import numpy as np

from marksheet.datasets.arrays import Indexes
from marksheet.model.errors import InvalidInput, shown

# One bit for each row of a version.
_MOST_BYTES = 2**25


def packed(numbers: Indexes) -> str:
    """Any set of a version's rows, as a selection's `numbers`."""
    bits = np.zeros(int(numbers.max(initial=0)) + 1, np.bool_)
    bits[numbers] = True
    return base64.b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()


@lru_cache(maxsize=8)
def unpacked(numbers: str) -> Indexes:
    """In ascending order."""
    reader = zlib.decompressobj()
    try:
        bits = reader.decompress(base64.b64decode(numbers, validate=True), _MOST_BYTES)
    except (ValueError, zlib.error):
        bits = b""
    if not reader.eof:
        raise InvalidInput(f"The selection's numbers, {shown(numbers)}, cannot be read. Give those of a run.")
    found = np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))
    found.flags.writeable = False
    return found
