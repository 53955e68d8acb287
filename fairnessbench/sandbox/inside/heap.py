"""Puts the warm interpreter's heap in huge pages, so that each fork has fewer pages to copy and to free."""

from contextlib import suppress
from pathlib import Path

from .libc import call

_MADV_HUGEPAGE, _MADV_COLLAPSE = 14, 25


def use_huge_pages() -> None:
    """Only advice: before Linux 6.1, or where the kernel declines, scripts start a little slower."""
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if line.endswith(b"[heap]"):
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                call("madvise", start, end - start, _MADV_HUGEPAGE)
                call("madvise", start, end - start, _MADV_COLLAPSE)
