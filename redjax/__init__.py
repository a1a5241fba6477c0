"""Image steganalysis and image hiding on JAX and Flax."""

import lazy_loader

# The imports stand in __init__.pyi. Each runs on first use, so that no command waits for more
# than it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
