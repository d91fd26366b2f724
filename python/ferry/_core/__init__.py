"""A world and its calls on top of the C API, with no regard to autograd or the compiler."""
