"""Race detection. Each granule of memory remembers its last write, and two reads or atomics.

Of earlier reads it keeps the latest, and the one furthest from it: in another block, else in another warp,
else in another lane. Whoever writes next is then unordered with one of the two if with any.
"""

import functools
from collections.abc import Callable

from mapo.emulator.native import (
    LANES,
    S32,
    WORD,
    Cells,
    Operand,
    Value,
    Variable,
    bits_of,
    clear,
    constant,
    count,
    finish,
    finish_if,
    first_bit,
    gather,
    lane_numbers,
    load,
    minimum,
    native,
    repeat,
    scatter,
    select,
    set_bits,
    when,
)
from mapo.emulator.runtime.addresses import by_region
from mapo.emulator.runtime.lanes import park, stop
from mapo.emulator.runtime.stamps import (
    CONFLICTS,
    KIND_BITS,
    Kind,
    Stamps,
    is_ordered,
    kind_of,
    own_serial,
    published_clocks,
    serial_of,
    site_of,
    thread_of,
)
from mapo.emulator.runtime.state import Machine, Region, Space, Step, Stop, Warp

PLANES = 3
HAZARD_SLOTS = 2**13
_WRITES = (Kind.WRITE, Kind.VOLATILE_WRITE)


def forget_shared(machine: Machine, slot: Value) -> None:
    for index in count(machine.shared_region_count):
        region = machine.shared_regions[index]
        first = (slot * machine.shared_size >> region.granule_bits) * 8
        size = (((region.end - region.start - 1) >> region.granule_bits) + 1) * 8
        for plane in count(select(region.shadow != 0, PLANES, 0)):
            clear(region.shadow + plane * region.plane_bytes + first, size)


@functools.cache
def watcher(kind: Kind) -> Callable[..., Value]:
    """The function that checks and notes a request of this kind, once it has been translated."""

    @native
    def watch(machine: Machine, warp: Warp, step: Step, mask: Value, width: Value, changed: Value) -> None:
        for region, lanes in by_region(machine, step, mask):
            with when(_is_watched(region) & (width < 1 << region.granule_bits), rarely=True):
                park(machine, warp, mask, step.address)
                stop(machine, Stop.FINER_SHADOW, step.site, lanes, width)
        stamps = Stamps(machine, warp, step.site, kind)
        for region, lanes in by_region(machine, step, mask):
            for part in count(select(_is_watched(region), width >> region.granule_bits, 0)):
                request = _Request(machine, warp, kind, stamps, _Granules(machine, region, lanes, part))
                request.write(changed) if kind in _WRITES else request.share()
            if kind >= Kind.ATOMIC:
                region.was_written = 1
        if kind in (Kind.VOLATILE_READ, Kind.POLL, Kind.ATOMIC):
            warp.acquired = 1
        if kind in (Kind.ATOMIC, Kind.VOLATILE_WRITE):
            _publish(machine, warp)

    return watch


def _is_watched(region: Region) -> Value:
    return region.space <= Space.SHARED


def _publish(machine: Machine, warp: Warp) -> None:
    with when(warp.block.has_fenced):
        clocks = published_clocks(machine, own_serial(machine, warp))
        clocks.past(warp.number * LANES).lanes = warp.fenced.lanes
        clocks[machine.warps_per_block * LANES] = warp.block.fenced_clock


class _Granules:
    """One granule for each lane. Neighbouring granules, or one for all, need no gather."""

    def __init__(self, machine: Machine, region: Region, lanes: Value, part: Value) -> None:
        self.region, self.lanes = region, lanes
        self._offsets = (((machine.hosts.lanes - region.host) >> region.granule_bits) + part) * 8
        lane = first_bit(lanes)
        self._first = (((machine.hosts[lane] - region.host) >> region.granule_bits) + part) * 8
        self._row = self._first - lane * 8
        self._is_row = bits_of(self._offsets != lane_numbers(WORD) * 8 + self._row) & lanes == 0
        self._is_row &= self._row >= 0
        self._is_one = ~self._is_row & (bits_of(self._offsets != self._first) & lanes == 0)
        self.may_collide = ~self._is_row

    def read(self, plane: int) -> Value:
        start = self.region.shadow + self.region.plane_bytes * plane
        stamps = Variable(constant(0, WORD.times()))
        with when(self._is_row):
            stamps.value = Cells(WORD, start + self._row).lanes
        with when(self._is_one):
            stamps.value = load(WORD, start + self._first).splat(LANES)
        with when(~self._is_row & ~self._is_one):
            stamps.value = gather(WORD, start, self._offsets, self.lanes)
        return stamps.value

    def write(self, plane: int, stamps: Value, lanes: Value) -> None:
        start = self.region.shadow + self.region.plane_bytes * plane
        with when(lanes):
            with when(self._is_row):
                Cells(WORD, start + self._row).update(lanes, stamps)
            with when(self._is_one):
                Cells(WORD, start + self._first)[0] = stamps[first_bit(lanes)]
            with when(~self._is_row & ~self._is_one):
                scatter(stamps, start, self._offsets, lanes)


class _Request:
    def __init__(self, machine: Machine, warp: Warp, kind: Kind, stamps: Stamps, granules: _Granules) -> None:
        self._machine, self._warp, self._kind = machine, warp, kind
        self._stamps, self._granules, self._lanes = stamps, granules, granules.lanes

    def write(self, changed: Value) -> None:
        granules, own = self._granules, self._stamps.own
        agreed = Variable(0)
        with when(self._machine.finds_races):
            agreed.value = self._check(granules.read(0), ~changed) & ~changed
            for plane in (1, 2):
                self._check(granules.read(plane), ~changed)
        granules.write(0, own, self._lanes)
        with when(granules.may_collide & (self._machine.finds_races != 0)):
            winners = granules.read(0)
            values = self._machine.values
            theirs = gather(WORD, values.address, (thread_of(winners) & 31).to(S32) * 8, self._lanes)
            same = bits_of(values.lanes == theirs)
            agreed.value |= self._check(winners, same) & same
        granules.write(0, own | Kind.AGREED_WRITE, agreed.value)

    def share(self) -> None:
        """A read or an atomic: many threads may do these at once."""
        granules, stamps, lanes = self._granules, self._stamps, self._lanes
        written = granules.read(0)
        unwritten = bits_of(written == 0) & lanes
        if self._kind == Kind.ATOMIC:
            granules.write(0, stamps.own, unwritten)
        with when(self._machine.finds_races):
            with when((granules.region.space == Space.SHARED) & (unwritten != 0), rarely=True):
                lane = first_bit(unwritten)
                _note(self._machine, stamps.own[lane], constant(0), lane, constant(0))
            latest, furthest = granules.read(1), granules.read(2)
            for earlier in (written, latest, furthest):
                self._check(earlier, 0)
            near, far = stamps.distance(latest), stamps.distance(furthest)
            is_further = _rank(near) > _rank(far)
            granules.write(2, latest, bits_of(is_further) & lanes)
            granules.write(1, stamps.own, lanes)
            has_room = bits_of(near | far == 0) & lanes
            with when(granules.may_collide & (has_room != 0)):
                granules.write(2, stamps.own, bits_of(granules.read(1) != stamps.own) & has_room)

    def _check(self, earlier: Value, same_value: Operand) -> Value:
        """Returns the lanes that race."""
        conflicts = sum(1 << kind for kind in CONFLICTS[self._kind])
        suspects = bits_of((conflicts >> kind_of(earlier)) & 1 != 0) & self._lanes
        racing = Variable(0)
        with when(suspects):
            unordered = bits_of(self._stamps.distance(earlier) != 0) & suspects
            with when(unordered, rarely=True):
                scratch = Cells(WORD, self._machine.scratch.address)
                scratch.lanes, scratch.past(LANES).lanes = self._stamps.own, earlier
                racing.value = _confirm(self._machine, self._warp, unordered, constant(0) | same_value)
        return racing.value


def _rank(distance: Value) -> Value:
    """A distance with the lane or warp or block that it came from left out."""
    in_warp = select(distance < 1 << KIND_BITS + 5, minimum(distance, 1), 2)
    return select(distance < 1 << KIND_BITS + 10, in_warp, 3)


@native
def _confirm(machine: Machine, warp: Warp, lanes: Value, same_value: Value) -> None:
    """Notes the races among pairs of stamps in the scratch space, and returns their lanes."""
    scratch, racing = Cells(WORD, machine.scratch.address), Variable(0)
    for lane in set_bits(lanes):
        other = scratch[lane + LANES]
        with when(is_ordered(machine, warp, lane, other) == 0):
            _note(machine, scratch[lane], other, lane, same_value >> lane & 1)
            racing.value |= 1 << lane
    finish(racing.value)


@native
def _note(machine: Machine, stamp: Value, other: Value, lane: Value, same_value: Value) -> None:
    same_block = serial_of(machine, stamp) == serial_of(machine, other)
    same_warp = same_block & (thread_of(stamp) >> 5 == thread_of(other) >> 5)
    key = (site_of(machine, stamp) + 1) << 32 | site_of(machine, other) << 8 | kind_of(other) << 2
    key |= same_warp.to(WORD) << 1 | same_value
    slot = Variable(key % (HAZARD_SLOTS - 1))
    with repeat(lambda: machine.hazards[slot.value].key):
        finish_if(machine.hazards[slot.value].key == key)
        slot.value = (slot.value + 1) % HAZARD_SLOTS
    finish_if(machine.hazard_count >= HAZARD_SLOTS // 2)
    machine.hazard_count += 1
    hazard = machine.hazards[slot.value]
    hazard.key, hazard.stamp, hazard.other = key, stamp, other
    hazard.location, hazard.same_value = machine.addresses[lane], same_value
