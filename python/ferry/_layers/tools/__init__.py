"""Makes PyTorch's tools right for the layers' parameters.

Nothing is installed before the first layer is made, and DTensors on other groups behave as before.
"""

import functools

from torch.distributed.device_mesh import DeviceMesh

from ferry._layers import shards
from ferry._layers.tools import gloo, indexing, initialising, reducing, training, wrappers


@functools.cache
def _install() -> None:
    indexing.install()
    initialising.install()
    reducing.install()
    training.install()
    wrappers.install()


def prepare(mesh: DeviceMesh) -> None:
    """Readies PyTorch for the parameters of a layer on this mesh."""
    _install()
    shards.claim(mesh)
    if mesh.device_type == "cuda" and any(map(gloo.carries_gpu_tensors, mesh.get_all_groups())):
        gloo.install()
