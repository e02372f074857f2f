"""Scalar maths, written once for torch and for the kernels.

A formula uses operators and the method names of torch tensors, which `kernels.lanes` also answers to.
It may branch on a setting, such as the curvature, but never on a value.
"""

from typing import Any, TypeAlias

# A torch tensor, or the lanes of a SIMD register.
Values: TypeAlias = Any
