"""The team's native barrier for Numba kernels: `barrier_wait(member.address)`."""

from typing import NamedTuple

from llvmlite.binding import add_symbol
from numba import types

from fastml.runtime._native import barrier_wait_address
from fastml.runtime.team import Member

# Linked by name, so that a cached kernel holds no address from the process that compiled it.
add_symbol("fastml_barrier_wait", barrier_wait_address())
barrier_wait = types.ExternalFunction("fastml_barrier_wait", types.void(types.intp))


class KernelMember(NamedTuple):
    """A member of a team, as a kernel sees it."""

    rank: int
    threads: int
    address: int

    @classmethod
    def of(cls, member: Member) -> "KernelMember":
        return cls(member.rank, member.threads, member.address)
