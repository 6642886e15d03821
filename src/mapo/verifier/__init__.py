"""Decides by testing whether two kernels compute the same thing."""

from mapo.verifier.sequence import verify_sequence
from mapo.verifier.verdict import Trial, Verdict
from mapo.verifier.verify import require_sound, verify_kernels, verify_resized

__all__ = [
    "Trial",
    "Verdict",
    "require_sound",
    "verify_kernels",
    "verify_resized",
    "verify_sequence",
]
