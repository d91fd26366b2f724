"""The parallel layers, and their parameters as DTensors."""

from ferry._layers.linear import ColumnParallelLinear, RowParallelLinear

__all__ = ["ColumnParallelLinear", "RowParallelLinear"]
