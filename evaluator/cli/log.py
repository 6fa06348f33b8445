import logging
import sys
from contextlib import suppress


class StderrHandler(logging.Handler):
    """Looks up standard error each time, because the live display replaces it in order to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = "".join(c if c.isprintable() or c == "\n" else " " for c in record.getMessage())
        with suppress(OSError):  # a closed pipe is no reason to end a run
            print(prefix + text, file=sys.stderr, flush=True)
