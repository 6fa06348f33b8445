"""Where downloads and other reusable files are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    chosen = os.environ.get("EVALUATOR_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("evaluator")
