"""Runs the compiler's own PTX on the CPU, a warp at a time, and checks every access."""

from mapo.emulator.results import Check, Fault, KernelFaultError, Outcome, Run

__all__ = ["Check", "Fault", "KernelFaultError", "Outcome", "Run"]
