"""Linear bandits whose feedback is biased by group: policies, simulation and live studies.

The public names are listed in __init__.pyi. Each one's module is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
