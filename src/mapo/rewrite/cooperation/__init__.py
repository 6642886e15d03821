"""Undoes cooperation: from threads that share tiles and combine results, to the computation that they do.

| Module | Takes away |
|---|---|
| `block_size` | The block's shape and the constants of tiles, which become numbers |
| `tiles`, `insets` | Shared arrays that hold copies of global memory, and the threads that only fill them |
| `register_tiles`, `idle_threads` | A patch of results in one thread, and work that no thread stores |
| `masked_trees` | Tests that keep a tree off the missing data |
| `parked`, `own_cells` | Rows and sums that a thread keeps in shared memory for itself |
| `exchanges` | Trees, shuffles and broadcasts, which become `Reduce` nodes |
| `serializing`, `shares`, `totals` | Those nodes, and the lanes of a team |
| `merging` | The loops over tiles |
"""

from mapo.rewrite.cooperation.recovering import Recovered, recovered_kernels
from mapo.rewrite.cooperation.signs import cooperates

__all__ = ["Recovered", "cooperates", "recovered_kernels"]
