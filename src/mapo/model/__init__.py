"""How a GPU serves a launch: coalescing, banks, caches, occupancy and time."""
