"""Differentiable reservoir computing on JAX."""

import lazy_loader

# Names load on first use, so that `jaxesn --help` does not wait for JAX. The stub lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
