"""The same module as howdah.hops.tensorboard."""

import sys
from typing import TYPE_CHECKING

from howdah.hops import tensorboard

if TYPE_CHECKING:
    from howdah.hops.tensorboard import *  # noqa: F403

sys.modules[__name__] = tensorboard
