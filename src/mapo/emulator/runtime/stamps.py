"""One access in 64 bits, and which accesses are ordered before a thread's next.

From the lowest bit up a stamp holds its kind, the thread, the block's serial number, the site, and the
block's clock. A clock that outgrows its field stays at the top, which can hide a race but not invent one.
"""

from enum import IntEnum

from mapo.emulator.native import (
    LANES,
    U32,
    WORD,
    Cells,
    Value,
    finish,
    finish_if,
    lane_numbers,
    maximum,
    minimum,
    native,
    when,
)
from mapo.emulator.runtime.state import Machine, Warp

KIND_BITS = 3
THREAD_BITS = 10
SERIAL_SHIFT = KIND_BITS + THREAD_BITS
_WARP_SHIFT = KIND_BITS + 5


class Kind(IntEnum):
    READ = 1
    VOLATILE_READ = 2
    POLL = 3  # an atomic load, or a volatile one whose result is tested
    ATOMIC = 4
    WRITE = 5
    VOLATILE_WRITE = 6
    AGREED_WRITE = 7  # unordered threads have stored the same value


_PLAIN_WRITES = (Kind.WRITE, Kind.AGREED_WRITE)
# The earlier accesses that each kind races with, unless they are ordered.
CONFLICTS = {
    Kind.READ: (*_PLAIN_WRITES, Kind.VOLATILE_WRITE, Kind.ATOMIC),
    Kind.VOLATILE_READ: (*_PLAIN_WRITES, Kind.VOLATILE_WRITE),
    Kind.POLL: _PLAIN_WRITES,
    Kind.ATOMIC: (*_PLAIN_WRITES, Kind.READ),
    Kind.WRITE: tuple(Kind),
    Kind.VOLATILE_WRITE: (*_PLAIN_WRITES, Kind.VOLATILE_WRITE, Kind.READ, Kind.VOLATILE_READ),
}


def kind_of(stamp: Value) -> Value:
    return stamp & ((1 << KIND_BITS) - 1)


def thread_of(stamp: Value) -> Value:
    return stamp >> KIND_BITS & ((1 << THREAD_BITS) - 1)


def serial_of(machine: Machine, stamp: Value) -> Value:
    return stamp >> SERIAL_SHIFT & ((1 << machine.serial_bits) - 1)


def site_of(machine: Machine, stamp: Value) -> Value:
    return stamp >> (machine.serial_bits + SERIAL_SHIFT) & ((1 << machine.site_bits) - 1)


def own_serial(machine: Machine, warp: Warp) -> Value:
    return (machine.first_serial + warp.block.position) & ((1 << machine.serial_bits) - 1)


def published_clocks(machine: Machine, serial: Value) -> Cells:
    """For each thread of a block, then for all of it: the time that a fence and a flag have covered."""
    return Cells(U32, machine.published).past(serial * (machine.warps_per_block * LANES + 1))


class Stamps:
    """The stamps of the request in hand, and vector tests of older ones against them."""

    def __init__(self, machine: Machine, warp: Warp, site: Value, kind: Kind) -> None:
        site_shift = machine.serial_bits + SERIAL_SHIFT
        clock_shift = site_shift + machine.site_bits
        last_clock = WORD.limits[1] >> clock_shift
        common = minimum(warp.block.clock, last_clock) << clock_shift | site << site_shift
        common |= own_serial(machine, warp) << SERIAL_SHIFT | warp.number << _WARP_SHIFT | kind
        self.own = lane_numbers(WORD) << KIND_BITS | common
        self._identity = (1 << site_shift) - (1 << KIND_BITS)
        # Stamps compare as their clocks do, since the clock is on top.
        barrier, sync = warp.block.barrier_clock, warp.seen[warp.number].to(WORD)
        self._before_barrier, self._before_sync = (
            ((minimum(clock, last_clock + 1) << clock_shift) - 1) for clock in (barrier, sync)
        )

    def distance(self, others: Value) -> Value:
        """0 if surely ordered before this request. Else it grows from lane to warp to block."""
        difference = (others ^ self.own) & self._identity
        in_block, in_warp = difference < 1 << SERIAL_SHIFT, difference < 1 << _WARP_SHIFT
        ordered = in_block & (others <= self._before_barrier) | in_warp & (others <= self._before_sync)
        return difference & (ordered | (others == 0)).to(WORD) - 1


@native
def is_ordered(machine: Machine, warp: Warp, lane: Value, other: Value) -> None:
    """The slower tests, for what `Stamps.distance` leaves open."""
    thread, serial = thread_of(other), serial_of(machine, other)
    clock_shift = machine.serial_bits + machine.site_bits + SERIAL_SHIFT
    clock = other >> clock_shift
    with when(serial == own_serial(machine, warp)):
        finish_if(clock < warp.seen[thread >> 5], 1)
        with when((thread >> 5 == warp.number) & (warp.has_lane_clocks != 0)):
            finish_if(clock < warp.lane_clocks[lane * LANES + (thread & 31)], 1)
    finish_if((warp.acquired == 0) | (machine.published == 0), 0)
    clocks = published_clocks(machine, serial)
    finish(clock < maximum(clocks[thread], clocks[machine.warps_per_block * LANES]))
