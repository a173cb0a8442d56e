"""How many threads to use. onnxruntime counts the host's cores, whatever a container may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from auditor.errors import SpecError


def threads() -> int:
    if chosen := os.environ.get("AUDITOR_THREADS"):
        if not (chosen.isascii() and chosen.isdigit() and 0 < int(chosen) <= 1024):
            raise SpecError(f"AUDITOR_THREADS is '{chosen}', not a number from 1 to 1024.")
        return int(chosen)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *quotas(Path("/"))])


def quotas(root: Path) -> Iterator[int]:
    """The CPU limit, in whole cores, of this process's control group and of each one above it."""
    groups = root / "sys/fs/cgroup"
    for folder in _own_groups(root, groups):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No limit is written as "max", or as -1.
                text = " ".join((folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)


def _own_groups(root: Path, groups: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (groups / controllers / level for level in (own, *own.parents))
