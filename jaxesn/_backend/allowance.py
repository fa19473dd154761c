"""The cores and the memory that this process may use, which in a container or a batch job are
fewer than the machine has."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# What Slurm, Grid Engine, PBS and LSF say that a job has, whether or not they enforce it.
_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


@functools.cache
def cores() -> int:
    import joblib  # it knows of affinity masks and of a container's quota

    granted = filter(None, map(_whole_number, _CORE_VARIABLES))
    return min([joblib.cpu_count(), *granted])


def memory() -> int:
    """In bytes."""
    import psutil

    megabytes = _whole_number("SLURM_MEM_PER_NODE") or (
        _whole_number("SLURM_MEM_PER_CPU") * _whole_number("SLURM_CPUS_ON_NODE")
    )
    granted = [megabytes * 2**20] if megabytes else []
    return min([psutil.virtual_memory().total, *granted, *_group_limits()])


def _whole_number(variable: str) -> int:
    """Zero if it is not set to one."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _group_limits() -> Iterator[int]:
    """Those of the process's control group and of each one round it, in versions 1 and 2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(own.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no such group here, or no limit
                yield int((_GROUPS / controllers / folder / name).read_text())
