"""From microbenchmark results to a GPU file."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from mapo.errors import InputError, UndecidedError
from mapo.gpus import Gpu, list_gpus, with_values
from mapo.hardware.results import Measurements, known_gpu
from mapo.hardware.runner.formats import DeviceFacts
from mapo.hardware.table import device_word

_STILL_HITTING = 1.25  # times the latency of a hit
_L1_UNIT_BYTES = 32 * 1024  # every L1 so far is a multiple


def calibrated_gpu(measurements: Measurements) -> Gpu:
    """The nearest GPU that Mapo knows, with every figure replaced that the device gave."""
    device = measurements.device
    if measurements.calibration is None:
        raise UndecidedError(" ".join(measurements.notes) or "these results hold no calibration")
    title = "".join(filter(str.isprintable, device["name"]))
    try:
        base = known_gpu(device) or _nearest_gpu(device)
        figures = _figures(measurements.calibration, device, base)
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"the calibration's results are damaged: {error!r}") from error
    stated = {"sms": device["sms"], "l2.size": device["l2_bytes"]}
    gpu = with_values(base, stated, source=f"the driver, on {title}")
    gpu = with_values(gpu, figures, source=f"measured by mapo calibrate on {title}")
    return dataclasses.replace(gpu, name=device_word(measurements), title=title, checked="")


def _nearest_gpu(device: DeviceFacts) -> Gpu:
    def distance(gpu: Gpu) -> tuple[int, int]:
        return abs(int(gpu.arch[3:]) - int(device["arch"][3:])), abs(gpu.sms - device["sms"])

    return min(list_gpus(), key=distance)


def _figures(values: Mapping[str, Any], device: DeviceFacts, base: Gpu) -> dict[str, float]:
    by_level, curve = values["latency_by_level"], values["latency_by_size"]
    l2_read, dram_read, launch_us = values["l2_read"], values["dram_read"], values["launch"]["median_us"]

    def bytes_per_us(read: Mapping[str, float]) -> float:
        return read["bytes"] / (read["median_us"] - float(launch_us))

    figures = {
        "clock_mhz": l2_read["clock_mhz"],
        "l1.latency": curve[0][1],
        "l1.shared_latency": values["shared_latency"],
        "l2.latency": by_level["l2"],
        "l2.far_latency": max(by_level["far"], by_level["l2"]) if base.l2.partitions > 1 else by_level["l2"],
        "l2.bytes_per_cycle": bytes_per_us(l2_read) / l2_read["clock_mhz"],
        "dram.latency": by_level["dram"],
        "dram.bandwidth_gbs": bytes_per_us(dram_read) / 1000 / base.fit.dram_efficiency,
        "fit.launch_us": launch_us,
    }
    return {"l1.size": _l1_size(curve, device, base)} | {
        name: round(value, 2) for name, value in figures.items()
    }


def _l1_size(curve: Sequence[Sequence[float]], device: DeviceFacts, base: Gpu) -> float:
    """The largest ring that still hits, plus what the smallest carve-out took."""
    misses = [size for size, latency in curve if latency > _STILL_HITTING * curve[0][1]]
    fits = max(size for size, _ in curve if size < min(misses, default=math.inf))
    least: float = max(fits + min(base.l1.carveouts), device["shared_per_sm"])
    return least + -least % _L1_UNIT_BYTES
