"""How many CPUs a process has to itself. Generated code works it out likewise, in `quota.hpp`."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = (("", "cpu.max"), ("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))  # Control groups of version 2 and 1.


def thread_count() -> int:
    """How many threads generated code uses."""
    wanted = re.match(r"\s*([1-9]\d{0,5})\b", os.environ.get("OMP_NUM_THREADS", ""))
    return int(wanted[1]) if wanted else usable_cpus()


def usable_cpus(root: Path = Path("/")) -> int:
    """Those that it may run on, or fewer if a control group grants it less time."""
    most, groups = len(os.sched_getaffinity(0)), ""
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text()
    for own in map(Path, re.findall(r"^\d+:(?:|(?:.*,)?cpu(?:,.*)?):/(.*)", groups, re.MULTILINE)):
        for group in (own, *own.parents):
            for mount, *names in _QUOTA_FILES:
                with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                    texts = ((root / "sys/fs/cgroup" / mount / group / name).read_text() for name in names)
                    quota, period = map(int, " ".join(texts).split())
                    most = min(most, -(-quota // period)) if quota > 0 else most
    return most
