"""SASS, the machine code that a GPU really runs, tied back to the PTX that it came from."""
