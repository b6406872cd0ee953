"""Instructions that only compute: registers in, registers out.

No input leads to poison, to a trap or to a call of anything but libm. Which NaN a result is, is
left to the host.
"""

from . import bit_fields, carries, comparison, conversion, floats, halves, integers, logic, video
from .halves import combine_floats

__all__ = [
    "bit_fields",
    "carries",
    "combine_floats",
    "comparison",
    "conversion",
    "floats",
    "halves",
    "integers",
    "logic",
    "video",
]
