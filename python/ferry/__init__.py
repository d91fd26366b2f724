"""Ferry for PyTorch: GEMMs fused with communication, and collectives. See docs/pytorch.md."""

import os as _os

from ferry._c import VERSION as _VERSION
from ferry._c import Error
from ferry._core import private as _private

__version__ = _VERSION
__all__ = [
    "ColumnParallelLinear",
    "ColwiseParallel",
    "Error",
    "PackedColumnParallelLinear",
    "RowParallelLinear",
    "RowwiseParallel",
    "Signal",
    "Transfer",
    "World",
    "call_counts",
    "enable",
    "fused_all_gather_matmul",
    "fused_all_gather_scaled_matmul",
    "fused_matmul_reduce_scatter",
    "fused_scaled_matmul_reduce_scatter",
    "packed_forward",
    "parallelize",
    "use_world",
]

# Each part needs only those before it, which still work if PyTorch lacks something of a later one.
with _private.imports_of(globals()):
    from ferry._core.one_sided import Signal
    from ferry._core.open_calls import Transfer
    from ferry._drop_in import call_counts, enable
    from ferry._group_worlds import use_world
    from ferry._symm_mem import fused_all_gather_matmul, fused_matmul_reduce_scatter
    from ferry._symm_mem_scaled import (
        fused_all_gather_scaled_matmul,
        fused_scaled_matmul_reduce_scatter,
    )
    from ferry._world import World

    # isort: split
    from ferry._layers import (
        ColumnParallelLinear,
        ColwiseParallel,
        PackedColumnParallelLinear,
        RowParallelLinear,
        RowwiseParallel,
        packed_forward,
    )
    from ferry._transformers import parallelize

if _os.environ.get("FERRY_ENABLE") == "1":
    enable()
