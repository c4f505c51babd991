"""The plain-PyTorch twin of each kernel: its readable definition, which runs on any device and has every derivative.

Twins take tensors that have been checked. ``rows.py`` leads from a formula's name to its twin.
"""
