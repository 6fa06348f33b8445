"""GGUF files in an object store, named by any URI that pyarrow opens."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from evaluator.assets.cache import format_size, one_line, write_once
from evaluator.assets.fingerprint import fingerprint_gguf
from evaluator.errors import InputError

_CHUNK_SIZE = 32 * 2**20
_GCS_RETRY_SECONDS = 5

log = logging.getLogger("evaluator")


def fingerprint_object(uri: str) -> str:
    with _open(uri) as stream, _explaining_failure(uri):
        return fingerprint_gguf(stream, _without_secrets(uri))


def download_object(uri: str, target: Path) -> Path:
    def download(partial: Path) -> None:
        from rich.console import Console
        from rich.progress import Progress

        with _open(uri) as stream, partial.open("wb") as copy:
            size = stream.seek(0, 2)
            stream.seek(0)
            log.info("Downloading %s (%s) to %s", _without_secrets(uri), format_size(size), target.parent)
            with Progress(console=Console(stderr=True), disable=not sys.stderr.isatty()) as progress:
                for chunk in _chunks(progress.wrap_file(stream, size, description=target.name), uri):
                    copy.write(chunk)

    return write_once(target, download)


def _chunks(stream: BinaryIO, uri: str) -> Iterator[bytes]:
    """Apart from the writing, so that a full disk is not blamed on the store."""
    with _explaining_failure(uri):
        while chunk := stream.read(_CHUNK_SIZE):
            yield chunk


def _open(uri: str) -> BinaryIO:
    from pyarrow.fs import FileSystem

    with _explaining_failure(uri):
        store, path = FileSystem.from_uri(_with_bounded_retries(uri))
        stream: BinaryIO = store.open_input_file(path)
    return stream


def _with_bounded_retries(uri: str) -> str:
    """Left alone, Google's client retries an unreachable store for a quarter of an hour."""
    if uri.startswith(("gs://", "gcs://")) and "retry_limit_seconds=" not in uri:
        return f"{uri}{'&' if '?' in uri else '?'}retry_limit_seconds={_GCS_RETRY_SECONDS}"
    return uri


def _without_secrets(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    location = rest.partition("?")[0]
    credentials, _, place = location.partition("@")
    return f"{scheme}://{place if place and ':' in credentials else location}"


@contextmanager
def _explaining_failure(uri: str) -> Iterator[None]:
    name = _without_secrets(uri)
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"there is no file at {name}; check the bucket and the path") from error
    except (OSError, ValueError, NotImplementedError) as error:
        cause = one_line(error).replace(_with_bounded_retries(uri), name)
        raise InputError(f"cannot read {name} ({cause}); check the address, credentials and network") from None
