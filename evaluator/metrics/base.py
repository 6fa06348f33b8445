"""The seam between the engine and a way of scoring."""

import hashlib
import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from evaluator.records.case import Case
from evaluator.records.score import Score


class Metric(ABC):
    """Built in the driver and pickled to workers."""

    name: str
    quick = False
    """Whether it takes microseconds on a reply of ordinary length, and so may run on a worker's request loop."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything that decides a score, the version of the rules included."""

    @abstractmethod
    def measure(self, case: Case) -> Score:
        """Score `case.actual_output`. An exception becomes a score with status `error`."""

    @cached_property
    def config(self) -> str:
        """Tags each stored score, so that one made under other settings is made again."""
        return hashlib.sha256(json.dumps(self.settings(), sort_keys=True).encode()).hexdigest()[:12]
