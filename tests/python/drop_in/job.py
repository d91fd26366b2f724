"""Runs pytest with these arguments on four ranks, forked so that PyTorch is imported once.

On a GPU each rank starts anew, since PyTorch's imports have touched a driver that cannot be forked.
"""

import gc
import os
import signal
import sys
import tempfile

import pytest
import torch._inductor.compile_fx
import torch.distributed.checkpoint
import torch.distributed.fsdp  # noqa: F401

import ferry

RANKS = 4
ANEW = "import sys, ferry, pytest; ferry.enable(); sys.exit(pytest.main(sys.argv[1:]))"

ferry.enable()
gc.freeze()  # or every collection would walk all that was imported
folder = tempfile.TemporaryDirectory()
running = set()
for rank in range(RANKS):
    if (process := os.fork()) == 0:
        folder._finalizer.detach()
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(RANKS), FERRY_TEST_FOLDER=folder.name)
        if os.environ["FERRY_TEST_DEVICE"] != "cpu":
            os.execv(sys.executable, [sys.executable, "-c", ANEW, *sys.argv[1:]])
        sys.exit(pytest.main(sys.argv[1:]))
    running.add(process)

failed = False
while running:
    process, status = os.wait()
    running.remove(process)
    if status != 0 and not failed:
        failed = True
        signal.signal(signal.SIGALRM, lambda *_: [os.kill(p, signal.SIGKILL) for p in running])
        signal.alarm(10)  # in which the others can print their own failures
sys.exit(failed)
