"""What `Run.events()` yields."""

from fanfold.contract.events import *  # noqa: F403
from fanfold.contract.events import __all__ as __all__
