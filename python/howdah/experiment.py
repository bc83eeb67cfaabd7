"""The same module as howdah.hops.experiment."""

import sys
from typing import TYPE_CHECKING

from howdah.hops import experiment

if TYPE_CHECKING:
    from howdah.hops.experiment import *  # noqa: F403

sys.modules[__name__] = experiment
