"""Runs the Python files that a job names. Workers get their source, so they need no shared disk."""

import hashlib
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Self

from evaluator.errors import InputError


@dataclass(frozen=True)
class Plugin:
    path: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(str(path), path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from error

    @property
    def module_name(self) -> str:
        """It follows the content, so what an edited file defines is a new metric to a resume and to the cache."""
        return f"evaluator_plugin_{hashlib.sha256(self.source).hexdigest()[:16]}"

    def load(self) -> ModuleType:
        if self.module_name in sys.modules:
            return sys.modules[self.module_name]
        module = sys.modules[self.module_name] = ModuleType(self.module_name)
        module.__file__ = self.path
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[self.module_name]
            raise InputError(self._explain(error)) from error
        return module

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, SyntaxError) and error.filename == self.path:
            return f"{self.path}:{error.lineno}: not valid Python ({error.msg}); mend it"
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
        place = f"{self.path}:{lines[-1]}" if lines else self.path
        if isinstance(error, InputError):
            return f"{place}: {error}"
        return f"{place}: raised {error!r:.200}; {self._remedy(error)}"

    def _remedy(self, error: BaseException) -> str:
        if not isinstance(error, ImportError):
            return "mend it"
        beside = Path(self.path).parent / (error.name or "")
        if error.name and (beside.is_dir() or beside.with_suffix(".py").is_file()):
            return "a plugin's folder is not searched, so move that code into the plugin or put it on PYTHONPATH"
        return "install it wherever the job runs"
