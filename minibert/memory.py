"""Refuse at once a job that cannot fit, before the machine starts to swap."""

from pathlib import Path

from minibert.messages import MinibertError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text(encoding="utf-8").strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def require_memory(size: int, job: str, remedy: str, limit: int | None = None) -> None:
    if size > (limit := limit or memory_limit()):
        raise MinibertError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and there is "
            f"{limit / 1e9:,.1f} GB: {remedy}."
        )
