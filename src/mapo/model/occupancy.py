"""How many blocks fit on one SM, by the rules of cuda_occupancy.h, and how much L1 they leave."""

from dataclasses import dataclass

from mapo.errors import InputError
from mapo.gpus import WARP_SIZE, Gpu

_REGISTER_UNIT = 256  # a warp's registers are allocated in these
_SMALLEST_L1_BYTES = 16 * 1024  # real GPUs keep more; a design sweep may shrink L1 below a carve-out


@dataclass(frozen=True)
class Occupancy:
    blocks_per_sm: int
    warps_per_sm: int
    fraction: float
    limiter: str  # "warps", "blocks", "registers" or "shared memory"
    l1_bytes: int


def occupancy(gpu: Gpu, block_threads: int, registers: int, shared_bytes: int) -> Occupancy:
    """`registers` are a thread's; `shared_bytes` are a block's, static and dynamic together."""
    limits = gpu.limits
    warps = -(-block_threads // WARP_SIZE)
    most_warps = limits.threads_per_sm // WARP_SIZE
    shared = _round_up(shared_bytes + limits.shared_reserved, limits.shared_unit)
    room = {
        "warps": most_warps // warps,
        "blocks": limits.blocks_per_sm,
        "registers": _warps_in_register_file(gpu, registers) // warps,
        "shared memory": limits.shared_per_sm // max(shared, 1),
    }
    limiter = min(room, key=room.__getitem__)
    blocks = room[limiter]
    if blocks == 0:
        raise InputError(
            f"a block of {block_threads} threads with {registers} registers each and {shared_bytes} bytes of "
            f"shared memory cannot launch on {gpu.name}: an SM has too little room for its {limiter}"
        )
    return Occupancy(
        blocks, blocks * warps, blocks * warps / most_warps, limiter, _l1_bytes(gpu, blocks * shared)
    )


def _warps_in_register_file(gpu: Gpu, registers: int) -> int:
    """Each scheduler has its own part of the file, and a warp cannot span two."""
    per_warp = _round_up(max(registers, 1) * WARP_SIZE, _REGISTER_UNIT)
    return gpu.limits.registers_per_sm // gpu.rates.schedulers // per_warp * gpu.rates.schedulers


def _l1_bytes(gpu: Gpu, shared_in_use: int) -> int:
    """The driver takes the smallest carve-out that costs no occupancy."""
    carveout = min((size for size in gpu.l1.carveouts if size >= shared_in_use), default=shared_in_use)
    return max(gpu.l1.size - carveout, min(gpu.l1.size, _SMALLEST_L1_BYTES))


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
