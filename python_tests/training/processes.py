"""Runs a function in processes that are set up as torchrun sets them up, on the loopback interface alone."""

import multiprocessing
import os
import socket
import sys

import torch
from torch.distributed import TCPStore

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["gsst.stylos.training.trainer", "gsst.jobs.ablate", "pytest", "torch._dynamo"]
)
_SECONDS = 120


def _enter(environment, function, arguments):
    os.environ.update(environment)
    torch.set_num_threads(1)
    function(*arguments)


def run_ranks(count, function, *arguments):
    """Each process's exit code."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
    }
    processes = [
        _CONTEXT.Process(
            target=_enter, args=(shared | {"RANK": rank, "LOCAL_RANK": rank}, function, arguments)
        )
        for rank in map(str, range(count))
    ]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(_SECONDS)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
        del store
