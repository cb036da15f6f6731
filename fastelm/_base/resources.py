"""The cores and the memory that this process may use."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

if sys.platform != "win32":
    import resource

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_values(controller: str, *names: str) -> list[list[float]]:
    """The numbers in these files, for our cgroup and each ancestor that sets a limit."""
    found = []
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    files = [_CGROUP_ROOT / controller / folder / name for name in names]
                    values = [float(word) for file in files for word in file.read_text().split()]
                    if values and values[0] > 0:
                        found.append(values)
    return found


@cache
def _cgroup_cores() -> float:
    quotas = _cgroup_values("", "cpu.max")
    quotas += _cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((math.ceil(quota / period) for quota, period in quotas), default=math.inf)


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(allowed or 1, _cgroup_cores()))


def default_threads() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), usable_cores())
    # A multiprocessing worker has siblings, which want the other cores.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        return 1
    return usable_cores()


@cache
def _machine_memory() -> float:
    limits = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    with suppress(AttributeError, ValueError, OSError):
        limits.append([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")])
    return min((limit for (limit,) in limits), default=math.inf)


def usable_memory() -> float:
    """Bytes: the least of the physical memory, the cgroup's limit and the process's own."""
    limits = [_machine_memory()]
    if sys.platform != "win32":
        limits += [resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def check_result_size(n_bytes: int, result: str, advice: str) -> None:
    """One result may take half of the memory."""
    if n_bytes > usable_memory() / 2:
        raise ValueError(f"{result} would need about {n_bytes / 1e9:,.1f} GB of memory. {advice}")
