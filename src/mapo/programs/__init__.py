"""Whole programs: built with nvcc, and run against a CUDA runtime that is backed by the emulator."""

from mapo.programs.observer import Selection
from mapo.programs.profiling import profile_program
from mapo.programs.results import KernelTotal, Profile, ProfiledLaunch

__all__ = ["KernelTotal", "Profile", "ProfiledLaunch", "Selection", "profile_program"]
