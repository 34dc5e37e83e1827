"""Fuse several models' segmentations of a point cloud into one better than any of them.

The names in `__init__.pyi` are imported when first used, so that the command starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
