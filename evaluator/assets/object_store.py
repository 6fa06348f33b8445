"""Object stores, named by any URI that pyarrow opens, and the GGUF files in them."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from evaluator.assets.cache import format_size, write_once
from evaluator.assets.fingerprint import fingerprint_gguf
from evaluator.errors import InputError, one_line
from evaluator.records.location import public_location

_CHUNK_SIZE = 32 * 2**20
_GCS_RETRY_SECONDS = 5
_S3_SECRET = re.compile(r"^(s3://[^/:]*:)([^?]*)(?=@)")

log = logging.getLogger("evaluator")


def open_store(uri: str) -> tuple[Any, str]:
    """A pyarrow file system and the path in it. Pass any error through `cause_of`, as it may quote the address."""
    from pyarrow.fs import FileSystem

    store, path = FileSystem.from_uri(_for_pyarrow(uri))
    return store, path


def cause_of(error: Exception, uri: str) -> str:
    return one_line(error).replace(_for_pyarrow(uri), public_location(uri))


def fingerprint_object(uri: str) -> str:
    with _open(uri) as stream, _explaining_failure(uri):
        return fingerprint_gguf(stream, public_location(uri))


def download_object(uri: str, target: Path) -> Path:
    def download(partial: Path) -> None:
        from rich.console import Console
        from rich.progress import Progress

        with _open(uri) as stream, partial.open("wb") as copy:
            size = stream.seek(0, 2)
            stream.seek(0)
            log.info("Downloading %s (%s) to %s", public_location(uri), format_size(size), target.parent)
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
    with _explaining_failure(uri):
        store, path = open_store(uri)
        stream: BinaryIO = store.open_input_file(path)
    return stream


def _for_pyarrow(uri: str) -> str:
    # Left alone, Google's client retries an unreachable store for a quarter of an hour.
    if uri.startswith(("gs://", "gcs://")) and "retry_limit_seconds=" not in uri:
        return f"{uri}{'&' if '?' in uri else '?'}retry_limit_seconds={_GCS_RETRY_SECONDS}"
    # AWS secrets often hold a slash, which would turn the rest of the secret into a path that errors quote.
    return _S3_SECRET.sub(lambda found: found[1] + quote(found[2], safe="%"), uri)


@contextmanager
def _explaining_failure(uri: str) -> Iterator[None]:
    name = public_location(uri)
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"there is no file at {name}; check the bucket and the path") from error
    except (OSError, ValueError, NotImplementedError) as error:
        cause = cause_of(error, uri)
        raise InputError(f"cannot read {name} ({cause}); check the address, credentials and network") from None
