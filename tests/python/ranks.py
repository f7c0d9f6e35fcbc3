"""Runs a test file as a script for each rank, on loopback: two on the CPU with gloo, or one on each GPU with NCCL."""

import os
import subprocess
import sys
from datetime import timedelta

import torch
from torch import distributed


def run_ranks(script, device, folder):
    ranks = 2 if device == "cpu" else min(torch.cuda.device_count(), 2)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen([sys.executable, script, device, str(rank), str(ranks), folder / "store"], env=environment)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def serve(check_rank):
    """The script's part: it joins the group, and calls `check_rank(device, rank, ranks)`."""
    device, rank, ranks, store = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    torch.manual_seed(0)
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{store}", timedelta(minutes=5), world_size=ranks, rank=rank)
    check_rank(device, rank, ranks)
    distributed.destroy_process_group()
