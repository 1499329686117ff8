"""The memory that four processes take to load a state_dict and read all of it.

It has the names, shapes and dtypes of ResNet-50's, with random values. What the processes took
after importing torch is not counted. The whole store is, and so is its coordinator.
"""

from __future__ import annotations

import multiprocessing
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

import spillway

from ..model import MIB, Figures
from .pss import pss_mib

READERS = 4
PARAMETERS = 25_557_032
STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # Width, and number of bottleneck blocks.


def layers() -> Iterator[tuple[str, Any]]:
    def convolution(inputs: int, outputs: int, kernel: int) -> Any:
        return torch.nn.Conv2d(inputs, outputs, kernel, bias=False)

    yield "conv1", convolution(3, 64, 7)
    yield "bn1", torch.nn.BatchNorm2d(64)
    inputs = 64
    for stage, (width, blocks) in enumerate(STAGES, 1):
        for block in range(blocks):
            prefix = f"layer{stage}.{block}"
            shapes = (inputs, width, 1), (width, width, 3), (width, 4 * width, 1)
            for number, shape in enumerate(shapes, 1):
                yield f"{prefix}.conv{number}", convolution(*shape)
                yield f"{prefix}.bn{number}", torch.nn.BatchNorm2d(shape[1])
            if block == 0:
                yield f"{prefix}.downsample.0", convolution(inputs, 4 * width, 1)
                yield f"{prefix}.downsample.1", torch.nn.BatchNorm2d(4 * width)
            inputs = 4 * width
    yield "fc", torch.nn.Linear(inputs, 1000)


def state_dict() -> dict[str, Any]:
    weights: dict[str, Any] = OrderedDict()
    parameters = 0
    for name, layer in layers():
        weights.update(layer.state_dict(prefix=f"{name}."))
        parameters += sum(parameter.numel() for parameter in layer.parameters())
    assert parameters == PARAMETERS
    return weights


def total_of(weights: dict[str, Any]) -> float:
    return sum(float(tensor.sum()) for tensor in weights.values())


def read(load: Callable[[], Any], parent: Connection) -> None:
    torch.set_num_threads(1)
    parent.send(total_of({"warm": torch.ones(1000), "count": torch.tensor(0)}))
    parent.recv()
    weights = load()
    parent.send(total_of(weights))
    parent.recv()


def measure(load: Callable[[], Any], total: float, store_pids: list[int]) -> Figures:
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(READERS)]
    readers = [context.Process(target=read, args=(load, end), daemon=True) for _, end in pipes]
    for reader, (_, end) in zip(readers, pipes, strict=True):
        reader.start()
        end.close()
    for pipe, _ in pipes:
        pipe.recv()
    pids = [os.getpid(), *(reader.pid or 0 for reader in readers)]  # All that map torch's code.
    idle = pss_mib(pids) - pss_mib(pids, "Pss_Shmem")  # The writer's share of the pool counts.
    for pipe, _ in pipes:
        pipe.send(None)
    assert all(abs(pipe.recv() - total) < 1 for pipe, _ in pipes)
    grown = pss_mib(pids + store_pids) - idle
    for reader, (pipe, _) in zip(readers, pipes, strict=True):
        pipe.send(None)
        reader.join()
    return {"weights_pss_mib": grown}


def get_weights(store: str) -> Any:
    return spillway.attach(store).get("weights")


def run_spillway(scratch: Path, shrink: int) -> Figures:
    weights = state_dict()
    with spillway.temporary_store(100 * MIB, spill_dir=scratch) as store:
        store.put("weights", weights)
        coordinator = store.status()["coordinator_pid"]
        return measure(partial(get_weights, store.name), total_of(weights), [coordinator])


def run_mmap(scratch: Path, shrink: int) -> Figures:
    weights = state_dict()
    torch.save(weights, scratch / "weights.pt")
    return measure(partial(torch.load, scratch / "weights.pt", mmap=True), total_of(weights), [])
