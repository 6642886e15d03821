"""From a PTX module to the array of steps that the native code runs."""

from mapo.emulator.decoding.program import Observers, Program, decode

__all__ = ["Observers", "Program", "decode"]
