"""Decides by testing whether two kernels compute the same thing."""

from mapo.verifier.verdict import Trial, Verdict

__all__ = ["Trial", "Verdict"]
