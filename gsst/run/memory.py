"""Running out of memory, told as a setting to lower, and reusing it between steps."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gsst.errors import GsstError

if TYPE_CHECKING:
    import torch

# CUDA, torch's CPU allocator, C++, cuBLAS and cuDNN, and OpenCV each have their own words for it.
_PHRASES = ("out of memory", "can't allocate memory", "bad_alloc", "alloc_failed", "insufficient memory")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h
_LARGEST_HEAP_BLOCK = 32 << 20
# Within gsst's operators, torch's stable ABI tells only which call failed.
_FAILED_CALLS = ('"aten::new_empty"', '"aten::new_zeros"', '"aten::contiguous"')


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, GsstError | OSError):  # their text may hold a user's file name
        return False
    return isinstance(error, MemoryError) or any(
        phrase in str(error).lower() for phrase in _PHRASES + _FAILED_CALLS
    )


@contextmanager
def on_out_of_memory(remedy: str) -> Iterator[None]:
    """Turns a failed allocation in the block into a GsstError that gives `remedy`."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise GsstError(f"Out of memory. {remedy}") from error


def total_memory() -> int:
    """The machine's bytes, or its container's."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def check_host_memory(device: "torch.device", least_bytes: float, remedy: str) -> None:
    """On the CPU, too much gets the process killed with no message instead of an error."""
    if device.type == "cpu" and least_bytes > (total := total_memory()):
        raise GsstError(
            f"This run needs over {least_bytes / 1e9:.1f} GB of memory, "
            f"and the machine has {total / 1e9:.1f} GB. {remedy}"
        )


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keeps glibc from handing freed pages back after each step, only to fault them in again in the next.

    Its earlier settings cannot be read or restored, so this is only for a program that owns its process.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
    glibc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_HEAP_BLOCK)
        glibc.malloc_trim(0)
