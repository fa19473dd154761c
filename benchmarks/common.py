"""Timing, data and tables for all the benchmarks. Importing it turns float64 on."""

import argparse
import functools
import importlib.metadata
import json
import platform
import statistics
import time
import warnings
from pathlib import Path

import jax
import joblib
import numpy as np

import jaxesn as jx
from jaxesn.atomic import replacing

jax.config.update("jax_enable_x64", True)
warnings.simplefilter("ignore", jx.GuardWarning)  # the scores tell


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--out", type=Path, help="also write the tables to this Markdown file")
    return result


def once(function):
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - start, result


def free_programs():
    """Each compiled program holds memory maps, and Linux ends a process at 65,530 of them."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


def kept(path, measure):
    """A result is measured once, so that a stopped run goes on where it was."""
    if not path.exists():
        result = measure()
        with replacing(path) as file:
            file.write(json.dumps(result).encode())
    return json.loads(path.read_text("utf-8"))


def side_by_side(functions, rounds=5):
    """Median warm seconds of each. They take turns, so a busy spell slows them all alike."""
    times = {name: [once(function)[0]] for name, function in functions.items()}
    for _ in range(rounds):
        for name, function in functions.items():
            time.sleep(0.05)  # lets the last one's BLAS threads go to sleep
            times[name].append(once(function)[0])
    return {name: statistics.median(values[1:]) for name, values in times.items()}


@functools.cache
def lorenz(samples, start=0):
    x0 = np.array([1.0, 1.0, 20.0]) + 0.01 * start
    return np.asarray(jx.orbit(jx.systems.lorenz(0.01), x0, samples, discard=3000)[0])


def machine(*packages):
    device = jax.devices()[0]
    name = f"{joblib.cpu_count()} {platform.machine()} cores"
    name = name if device.platform == "cpu" else device.device_kind
    versions = [f"{p} {importlib.metadata.version(p)}" for p in ("jax", *packages)]
    return f"{name}; Python {platform.python_version()}, {', '.join(versions)}; float64."


class Report:
    """Markdown that is printed as it comes, and written to a file if one is named."""

    def __init__(self, path):
        self.path, self.lines = path, []

    def say(self, line=""):
        print(line, flush=True)
        self.lines.append(line)
        if self.path:
            self.path.write_text("\n".join(self.lines) + "\n", encoding="utf-8")

    def table(self, *header):
        self.say()
        self.row(*header)
        self.row(*["---"] * len(header))

    def row(self, *cells):
        text = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
        self.say("| " + " | ".join(text) + " |")
