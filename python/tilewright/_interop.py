"""The handles of mpi4py and PyOpenCL, which only those who pass one need to install."""

import ctypes
import sys
from importlib import import_module

from tilewright._core import Error
from tilewright.types import DeviceArray


def handle_of(communicator: object) -> bytes:
    """The bytes of its MPI_Comm."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(communicator, mpi.Comm):
        raise Error(
            f"ranks_of: a {type(communicator).__name__} is no communicator; "
            "give one of mpi4py's, such as MPI.COMM_WORLD"
        )
    return ctypes.string_at(mpi._addressof(communicator), mpi._sizeof(communicator))


def address_of_queue(queue: object) -> int:
    """A bare address is refused, since nothing could check it."""
    opencl = sys.modules.get("pyopencl")
    if opencl is None or not isinstance(queue, opencl.CommandQueue):
        raise Error(f"Engine: a {type(queue).__name__} is no queue; give a pyopencl.CommandQueue")
    return int(queue.int_ptr)


def device_array(address: int, box: list[slice], offset: int, strides: list[int]) -> DeviceArray:
    try:
        opencl = import_module("pyopencl")
    except ImportError:
        raise Error("device_arrays: its buffers are PyOpenCL's; pip install pyopencl") from None
    return DeviceArray(opencl.Buffer.from_int_ptr(address), tuple(box), offset, tuple(strides))
