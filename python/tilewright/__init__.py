"""Tilewright: write a tensor program once, cost it on a tile machine, and run it on OpenCL.

The names and arguments are those of the C++ library.
"""

from tilewright import _arrays, _core, _display, _interop, types  # noqa: F401  (_core calls into these)
from tilewright._core import *  # noqa: F403
from tilewright.types import DeviceArray as DeviceArray
from tilewright.types import Interval as Interval
from tilewright.types import Pooled as Pooled
from tilewright.types import TopK as TopK

__version__: str = _core._version
