"""Filling the cache so that neither a second process nor a kill leaves half a file in it."""

from collections.abc import Callable
from pathlib import Path

from evaluator.errors import InputError, one_line

CACHE_REMEDY = "free some space or set EVALUATOR_CACHE to a folder that you can write to"


def write_once(target: Path, write: Callable[[Path], object]) -> Path:
    """Return `target`, first making it with `write` if it is absent. One caller writes and the rest wait."""
    from filelock import FileLock

    partial = target.with_name(f"{target.name}.partial")
    try:
        if target.exists():
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{target.name}.lock")):
            try:
                if not target.exists():
                    write(partial)
                    partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {target} ({one_line(error)}); {CACHE_REMEDY}") from error
    return target


def format_size(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    return f"{size / 10**6:.0f} MB" if size >= 10**6 else f"{size / 10**3:.0f} kB"
