"""Positions in a grid."""

from mapo.kernel import Dim3


def block_id(grid: Dim3, x: int, y: int, z: int) -> int:
    return (z * grid.y + y) * grid.x + x


def block_position(grid: Dim3, block: int) -> Dim3:
    return Dim3(block % grid.x, block // grid.x % grid.y, block // (grid.x * grid.y))


def corner_blocks(grid: Dim3) -> list[int]:
    ends = [sorted({0, extent - 1}) for extent in grid]
    return [block_id(grid, x, y, z) for z in ends[2] for y in ends[1] for x in ends[0]]


def neighbour_blocks(grid: Dim3, block: int) -> list[int]:
    """Those one step away along an axis."""
    position = block_position(grid, block)
    steps = (1, grid.x, grid.x * grid.y)
    return [
        block + direction * steps[axis]
        for axis in range(3)
        for direction in (1, -1)
        if 0 <= position[axis] + direction < grid[axis]
    ]


def probe_blocks(grid: Dim3) -> list[int]:
    """The corners and the middle: enough to estimate a launch's work, and to find its buffers' ends."""
    return sorted({*corner_blocks(grid), block_id(grid, *(extent // 2 for extent in grid))})
