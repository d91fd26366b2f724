"""The calls as PyTorch operators, in eager mode, under autograd and in the compiler."""
