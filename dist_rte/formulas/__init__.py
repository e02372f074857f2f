"""Scalar formulas and constants that the torch code and the numba kernels share,
so that each is written once.

A formula uses only operators and the method names of torch tensors, which the kernels' SIMD type
(`kernels.simd.lanes`) also has. It may branch on a setting, such as the curvature, but never on a value.
"""

from typing import Any, TypeAlias

# A torch tensor, or in a kernel a SIMD register. Formulas work on either, element by element.
Values: TypeAlias = Any
