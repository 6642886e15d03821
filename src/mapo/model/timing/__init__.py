"""SDAM: from the transfer cycles at each level, and the latency that hides them, to a kernel's time."""

from mapo.model.timing.predict import LIMITERS, Timing, predict_time
from mapo.model.timing.workload import Workload

__all__ = ["LIMITERS", "Timing", "Workload", "predict_time"]
