"""The team's native barrier for Numba kernels: `barrier_wait(seat.barrier)`."""

from typing import NamedTuple

from llvmlite.binding import add_symbol
from numba import types

from fastml.runtime._native import barrier_wait_address
from fastml.runtime.team import Member

# Linked by name, so that a cached kernel holds no address from the process that compiled it.
add_symbol("fastml_barrier_wait", barrier_wait_address())
barrier_wait = types.ExternalFunction("fastml_barrier_wait", types.void(types.intp))


class Seat(NamedTuple):
    """A member of a team, as a kernel sees it."""

    rank: int
    threads: int
    barrier: int  # its address

    @classmethod
    def of(cls, member: Member) -> "Seat":
        return cls(member.rank, member.threads, member.barrier.address)
