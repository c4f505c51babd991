"""Takes checked tensors to a kernel or to its twin, and gives the kernels their derivatives.

``routes.py`` chooses the way, and ``registration.py`` makes operators. Each other module serves one kind of job.
"""
