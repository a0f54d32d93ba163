"""Communicators of mpi4py, which is needed only by those who pass one."""

import ctypes
import sys

from tilewright._core import Error


def handle_of(communicator: object) -> bytes:
    """The bytes of its MPI_Comm."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(communicator, mpi.Comm):
        raise Error(
            f"ranks_of: a {type(communicator).__name__} is no communicator; "
            "give one of mpi4py's, such as MPI.COMM_WORLD"
        )
    return ctypes.string_at(mpi._addressof(communicator), mpi._sizeof(communicator))
