"""The kernels as differentiable torch operators."""
