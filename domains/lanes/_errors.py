"""Short messages for kernels that cannot be compiled."""

import linecache
import re
from typing import Any

#: Patterns in numba's error messages, with the advice for each. The first match is used.
_ADVICE = {
    r"'super'|SUPER_ATTR": "a kernel has no super(). Name the parent, as in RoverWorld.reset(self, state, tick)",
    r"(bool|not_|truth)\b.*\((Mask|Lanes)\)": (
        "a branch cannot depend on a value that differs between teams. Write where(condition, a, b) for `if`, and "
        "& | ~ for `and`, `or`, `not` and chained comparisons"
    ),
    r"(getitem|setitem)\(array\(.*?\), (\w*Tuple\(.*)?Lanes": (
        "an index cannot differ between teams. Read with lookup(table, index), and write with "
        "scatter_set(array, index, value) or scatter_add"
    ),
    r"_(read|write)_unchecked\(": (
        "lookup needs a one-dimensional array, and scatter_set and scatter_add a one-dimensional array from "
        "lanes.zeros. Index the other axes first"
    ),
    r"\b(i?pow)\(Lanes": "lanes have no **. Write x * x, sqrt(x) or exp(y * log(x))",
    r"\b(int|round|range)\b.*\(.*Lanes": (
        "lanes are floats, not integers. Use floor(x), and give loops a fixed length"
    ),
    r">>> \w+\(.*Mask": "a comparison gives a mask, and not a number. Write where(condition, 1.0, 0.0)",
    r"NRT|Only accept returning of array|>>> (zeros|empty|ones|array)\(|array\(Lanes.*\)$": (
        "a kernel cannot make arrays or operate on entire arrays. Loop over the elements, and keep scratch arrays in "
        "the state"
    ),
    r">>> \w+\(.*Lanes": (
        "NumPy's and math's functions do not take lanes. Use those of domains.lanes, such as sqrt, exp and cos"
    ),
    r"Untyped global name": (
        "a function that kernels call needs @kernel, and other globals must be numbers, tuples or arrays"
    ),
}


class KernelError(TypeError):
    """A kernel uses an operation or a type that cannot be compiled for lanes."""

    #: The kernel that failed to compile, if it is known.
    function: Any = None


def make_kernel_error(function: Any, error: Exception) -> KernelError:
    """Convert numba's `error` in `function` to a `KernelError` with the source line and advice."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    location = getattr(error, "loc", None)
    is_in_file = location is not None and location.filename == function.__code__.co_filename
    file = function.__code__.co_filename
    line = location.line if location and is_in_file else function.__code__.co_firstlineno
    calls = re.findall(r">>> .*", text)
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = calls[0] if calls else lines[0]
    advice = next(
        (advice for pattern, advice in _ADVICE.items() if re.search(pattern, cause)),
        cause.replace(">>> ", "there is no "),
    )
    kernel_error = KernelError(
        f'File "{file}", line {line}, in {function.__name__}\n    {linecache.getline(file, line).strip()}\n{advice}'
    )
    kernel_error.function = function
    return kernel_error
