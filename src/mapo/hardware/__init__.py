"""Measuring and calibrating on a real GPU. Nothing here loads the driver: a bundle's own process does."""

from mapo.hardware.bundle import Bundle
from mapo.hardware.contest import Contest, hold_contest
from mapo.hardware.local import local_device
from mapo.hardware.measuring import (
    calibrate_here,
    load_calibration,
    load_table,
    measure_kernels,
    write_calibration_bundle,
    write_kernel_bundle,
)
from mapo.hardware.results import Measured, MeasuredTime, Measurements

__all__ = [
    "Bundle",
    "Contest",
    "Measured",
    "MeasuredTime",
    "Measurements",
    "calibrate_here",
    "hold_contest",
    "load_calibration",
    "load_table",
    "local_device",
    "measure_kernels",
    "write_calibration_bundle",
    "write_kernel_bundle",
]
