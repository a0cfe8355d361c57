"""Where a network runs, and making it repeatable there."""

import multiprocessing
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from receval_nb.common.errors import InputError, require_choice


def require_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"device cannot be {name!r}. The choices are: auto, cpu, cuda, cuda:0 and so on.")


def settled(name: str) -> torch.device:
    """On the machine that does the work. Under "auto", numbered worker processes take the cards in turn."""
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        worker = re.search(r"\d+$", multiprocessing.current_process().name)
        name = f"cuda:{int(worker[0]) % cards if worker else 0}" if cards else "cpu"
    require_choice("On this machine, device", name, ["cpu", *["cuda"][:cards], *(f"cuda:{i}" for i in range(cards))])
    return torch.device(name)


@contextmanager
def repeatable(device: torch.device, threads: int | None) -> Iterator[None]:
    """Fix the threads and ask for repeatable kernels, and put the user's own settings back afterwards."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or torch.get_num_threads())
        if device.type != "cpu":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            strict = torch.are_deterministic_algorithms_enabled()
            lenient = torch.is_deterministic_algorithms_warn_only_enabled()
            undo.callback(torch.use_deterministic_algorithms, strict, warn_only=lenient)
            torch.use_deterministic_algorithms(True, warn_only=True)
            undo.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
        yield


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
