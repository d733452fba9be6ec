"""Publish where crowds are without revealing where people are.

The names in `__all__`, which `__init__.pyi` lists, are the whole public API. The subpackages may
change in any release.
"""

import lazy_loader

from crowdveil.model.printable import escape_log_records

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
escape_log_records()
