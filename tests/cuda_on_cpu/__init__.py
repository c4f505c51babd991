"""Runs the CUDA kernels without a GPU. docs/engine.md says what that shows."""
