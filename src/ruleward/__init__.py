"""Reinforcement learning with tasks and safety rules written in logic, checked exactly.

Each public name is imported on first use, so that ``import ruleward`` loads little more than
Gymnasium. The one list of those names is `__init__.pyi`.
"""

import lazy_loader

from ruleward._display import RENDERERS
from ruleward._registry import register_worlds
from ruleward._released import serve_released_paths

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_worlds()
serve_released_paths()
RENDERERS["image/svg+xml"] = "ruleward._report.notebook:svg_of"
del lazy_loader, register_worlds, serve_released_paths, RENDERERS
