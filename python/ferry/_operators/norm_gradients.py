"""The backward pass of the operators with a norm.

It is that of the sum's own operator, followed by PyTorch's arithmetic. So the gradient of the sum
is summed over the ranks, and the residual and the weight get each rank's own.
"""

import torch
from torch import Tensor


def through_norm(
    total: Tensor, weight: Tensor, eps: float, unit_offset: bool, d_normed: Tensor, d_total: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of the sum, which is also the residual's, and of the weight."""
    wide, d_wide = total.float(), d_normed.float()
    factor = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    unit = wide * factor
    d_unit = d_wide * (weight.float() + 1 if unit_offset else weight.float())
    d_sum = factor * (d_unit - unit * (d_unit * unit).mean(-1, keepdim=True)) + d_total
    d_weight = (d_wide * unit).sum_to_size(weight.shape)
    return d_sum.to(total.dtype).contiguous(), d_weight.to(weight.dtype)
