"""Sharing a compiled loop among as many threads as PyTorch is allowed."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import torch

_LEAST_PRODUCTS = 2**25  # about half a millisecond's work; with less, waking a thread costs more than it saves


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count())


def shares(blocks: int, products_each: int) -> list[tuple[int, int]]:
    """The first block and the end of each thread's share."""
    threads = max(1, min(torch.get_num_threads(), blocks, blocks * products_each // _LEAST_PRODUCTS))
    return list(pairwise(blocks * thread // threads for thread in range(threads + 1)))


def in_threads[T](work: Callable[..., T], arguments: list[tuple]) -> list[T]:
    """Call `work` with each of these at once, and return the results in order."""
    others = [_pool(os.getpid()).submit(work, *share) for share in arguments[1:]]
    first = work(*arguments[0])
    return [first, *(other.result() for other in others)]
