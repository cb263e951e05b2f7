"""The activation functions of dense layers, selected by an integer so that kernels need not recompile."""

from domains.lanes import Lanes, kernel, tanh

TANH, RELU, LINEAR = range(3)


@kernel(inline=True)
def apply_activation(activation: int, x: Lanes) -> Lanes:
    """Apply the function `TANH`, `RELU` or `LINEAR` to `x`."""
    if activation == TANH:
        return tanh(x)
    return max(x, 0.0) if activation == RELU else x
