"""The Adam optimizer (Kingma and Ba, 2015), in float32.

For the gradient g of update t = 1, 2, ...:

    m = β₁ m + (1 - β₁) g
    v = max(β₂ v + (1 - β₂) g², ε²)
    Δθ = α √(1 - β₂ᵗ) / (1 - β₁ᵗ) · m / √v

The lower bound on v takes the role of the paper's ε = 1e-8. Kernels over lanes call `update_moments`; code that holds
NumPy arrays calls `apply_adam_step`.
"""

import math

import numpy as np

from domains.lanes import Floats, Lanes, compiled, kernel

BETA_1, BETA_2 = 0.9, 0.999
# Under zero gradients, both moments would otherwise decay into subnormal numbers, which are very slow.
_MIN_MOMENTUM, _MIN_VARIANCE = 1e-25, 1e-16


@kernel(inline=True)
def compute_step_size(learning_rate: float, beta_1_power: float, beta_2_power: float) -> float:
    """Return the bias-corrected step size α √(1 - β₂ᵗ) / (1 - β₁ᵗ), given α, β₁ᵗ and β₂ᵗ."""
    return learning_rate * math.sqrt(1 - beta_2_power) / (1 - beta_1_power)


@kernel(inline=True)
def update_moments(gradient: Lanes, momentum: Lanes, variance: Lanes) -> tuple[Lanes, Lanes]:
    """Return the next m and v. The arguments are all lanes, or all float32 scalars."""
    momentum = np.float32(BETA_1) * momentum + np.float32(1 - BETA_1) * gradient
    variance = np.float32(BETA_2) * variance + np.float32(1 - BETA_2) * gradient * gradient
    # A soft threshold: it flushes `|m| <= 1e-25` to 0, and is lost to rounding for `|m|` above about 1e-17.
    threshold = np.float32(_MIN_MOMENTUM)
    return momentum - min(max(momentum, -threshold), threshold), max(variance, np.float32(_MIN_VARIANCE))


@compiled
def apply_adam_step(
    parameters: Floats, gradients: Floats, momentum: Floats, variance: Floats, step_size: float, weight_decay: float
) -> None:
    """Take one step of gradient ascent in place: θ += step_size · m / √v - weight_decay · θ.

    Args:
        parameters: θ, a one-dimensional float32 array. The other arrays have the same shape.
        gradients: g. It is not modified.
        momentum: m, initially 0.
        variance: v, initially 0.
        step_size: The result of `compute_step_size`. Negate it for gradient descent.
        weight_decay: The fraction of θ that this step subtracts.
    """
    for index in range(len(parameters)):
        first_moment, second_moment = update_moments(gradients[index], momentum[index], variance[index])
        momentum[index], variance[index] = first_moment, second_moment
        step = np.float32(step_size) * first_moment / np.sqrt(second_moment)
        parameters[index] += step - np.float32(weight_decay) * parameters[index]
