"""Every rank of a torchrun job runs these cases, in the same order; ../test_jobs.py starts it."""

import datetime
import gc
import os

import pytest
import torch
import torch.distributed as dist

import ferry

TIMEOUT = 60


@pytest.fixture(scope="session")
def device():
    gc.freeze()  # or every collection would walk all that was imported
    torch.set_num_threads(1)
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=TIMEOUT))
    if os.environ["FERRY_TEST_DEVICE"] == "cpu":
        yield torch.device("cpu")
    else:
        torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
        yield torch.device("cuda", torch.cuda.current_device())
    # The shared worlds stay open, so the job's status also says whether they survive the exit.
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def new_world(device):
    def create(group=None, **options):
        world = ferry.World(group, device, **{"timeout": TIMEOUT, **options})
        dist.barrier(group)  # or an early fault could reach a rank that is still joining
        return world

    return create


@pytest.fixture(scope="session")
def shared_world(new_world):
    return new_world(heap_bytes=1 << 20)


@pytest.fixture
def world(shared_world):
    yield shared_world
    shared_world.synchronize()


@pytest.fixture(scope="session")
def solo_group(device):
    return dist.new_subgroups(1)[0]


@pytest.fixture(scope="session")
def solo(new_world, solo_group):
    """A world of one rank."""
    return new_world(solo_group)


@pytest.fixture
def draw(device):
    """Random tensors, the same on every rank, of integers so small that all sums are exact."""
    generator = torch.Generator().manual_seed(1)

    def integers(*shape, dtype=torch.bfloat16):
        return torch.randint(-2, 3, shape, generator=generator).to(device, dtype)

    return integers
