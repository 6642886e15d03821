"""The program that runs on the machine with the GPU.

Every bundle holds a copy, so it may import only the standard library, NumPy, cuda-bindings and the modules
that `bundle.py` copies with it.
"""
