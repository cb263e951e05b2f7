"""SIMD kernels: code is written for one rollout, and runs on `WIDTH` = 16 rollouts per instruction.

In a kernel, a `Lanes` value holds one float32 per rollout. It supports `+ - * / // %`, comparisons, `abs`, `min`
and `max`. A comparison gives a `Mask`, which supports `& | ^ ~`. A branch on a mask is written with `where`.
With `NUMBA_DISABLE_JIT=1` the same source runs as plain Python, one rollout at a time.
"""

from domains.lanes._arrays import (
    DTYPE,
    Floats,
    Integers,
    LaneArray,
    allocate_blocks,
    argmax,
    fill,
    floats,
    gather_rows,
    get_block,
    lookup,
    scatter_add,
    scatter_rows,
    scatter_set,
    unsigned,
    zeros,
)
from domains.lanes._bounds import KernelIndexError
from domains.lanes._cache import get_cache_directory
from domains.lanes._compile import compiled, get_code_version, get_compile_seconds, get_type_key, specialise
from domains.lanes._errors import KernelError
from domains.lanes._fingerprint import PACKAGES, compute_fingerprint, is_built_in, list_installed_packages
from domains.lanes._kernels import kernel
from domains.lanes._maths import (
    PI,
    atan2,
    clip,
    cos,
    exp,
    floor,
    fma,
    length,
    log,
    ordered,
    ordered_distances,
    sin,
    spread,
    sqrt,
    squared_length,
    tanh,
    unit,
    wrap_angle,
)
from domains.lanes._random import KEY_BITS, normal, uniform
from domains.lanes._symbols import WIDTH
from domains.lanes._types import Lanes, Mask, all_lanes, any_lane, formula, where

__all__ = [
    "DTYPE",
    "KEY_BITS",
    "PACKAGES",
    "PI",
    "WIDTH",
    "Floats",
    "Integers",
    "KernelError",
    "KernelIndexError",
    "LaneArray",
    "Lanes",
    "Mask",
    "all_lanes",
    "allocate_blocks",
    "any_lane",
    "argmax",
    "atan2",
    "clip",
    "compiled",
    "compute_fingerprint",
    "cos",
    "exp",
    "fill",
    "floats",
    "floor",
    "fma",
    "formula",
    "gather_rows",
    "get_block",
    "get_cache_directory",
    "get_code_version",
    "get_compile_seconds",
    "get_type_key",
    "is_built_in",
    "kernel",
    "length",
    "list_installed_packages",
    "log",
    "lookup",
    "normal",
    "ordered",
    "ordered_distances",
    "scatter_add",
    "scatter_rows",
    "scatter_set",
    "sin",
    "specialise",
    "spread",
    "sqrt",
    "squared_length",
    "tanh",
    "uniform",
    "unit",
    "unsigned",
    "where",
    "wrap_angle",
    "zeros",
]
