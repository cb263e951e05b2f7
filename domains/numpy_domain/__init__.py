"""A domain that is defined by NumPy functions, for a prototype or an existing simulator."""

from domains.numpy_domain.generator import BatchGenerator
from domains.numpy_domain.settings import NumpyDomain

__all__ = ["BatchGenerator", "NumpyDomain"]
