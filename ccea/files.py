"""Reading and writing stored files. Writes are atomic, every file has a format version, and none contains pickles."""

import io
import json
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ccea.migration import migrate

#: The version of the package.
VERSION = "0.3.0.dev0"
#: The version of the files that are written. `ccea.migration` upgrades earlier ones as they are read.
FORMAT_VERSION = 3
#: How long to retry access to a file that another process has open.
FILE_RETRY_TIMEOUT_SECONDS = 10.0 if os.name == "nt" else 0.0
#: The glob pattern of files that are still being written.
TEMPORARY_FILE_PATTERN = ".*.ccea-draft"

PathLike = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]
Value = TypeVar("Value")


class DamagedFileError(ValueError):
    """A stored file is truncated or malformed."""


def expand_path(path: PathLike) -> Path:
    """Return `path` as a `Path`, with `~` expanded."""
    return Path(path).expanduser()


def retry_on_permission_error(operation: Callable[[], Value]) -> Value:
    """Return `operation()`, retrying for up to `FILE_RETRY_TIMEOUT_SECONDS` while it raises `PermissionError`.

    On Windows a file cannot be replaced or deleted while a reader has it open, nor read while it is being replaced.
    """
    deadline = time.monotonic() + FILE_RETRY_TIMEOUT_SECONDS
    while True:
        try:
            return operation()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, so that neither a concurrent reader nor a crash sees a partial file."""
    temporary_path = path.with_name(TEMPORARY_FILE_PATTERN.replace("*", uuid.uuid4().hex))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        retry_on_permission_error(lambda: temporary_path.replace(path))
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def _make_format_header(file_type: str) -> dict[str, Any]:
    return {"format": f"ccea {file_type}", "version": FORMAT_VERSION}


def _check_and_migrate(file_type: str, header: Any, arrays: Arrays, source: PathLike) -> None:
    """Check the format name and version in `header`, and upgrade `header` and `arrays` to `FORMAT_VERSION`."""
    if not isinstance(header, dict) or header.get("format") != f"ccea {file_type}":
        raise ValueError(f"{source} is not a ccea {file_type} file")
    if (version := header.get("version")) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{source} has format version {version}, but this ccea reads versions 1 to {FORMAT_VERSION}: upgrade ccea"
        )
    try:
        migrate(file_type, header, arrays, FORMAT_VERSION)
    except (LookupError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{source} is damaged: it is no valid {file_type} file ({error!r})") from None


def write_json(file_type: str, path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` as a JSON object, together with the format name and version."""
    write_atomically(path, json.dumps(_make_format_header(file_type) | dict(content), indent=1).encode())


def read_json(file_type: str, path: Path) -> dict[str, Any]:
    """Return the content of a file written by `write_json`, upgraded to the current format."""
    try:
        content: dict[str, Any] = json.loads(retry_on_permission_error(path.read_bytes))
    except ValueError as error:
        raise DamagedFileError(f"{path} is damaged ({error})") from None
    _check_and_migrate(file_type, content, {}, path)
    return content


def encode_archive(file_type: str, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return a NumPy `.npz` archive of `arrays`. Its entry `header` holds `header` and the format as JSON text."""
    header_text = json.dumps(_make_format_header(file_type) | dict(header))
    np.savez(buffer := io.BytesIO(), allow_pickle=False, header=np.array(header_text.encode()), **arrays)
    return buffer.getvalue()


def decode_archive(file_type: str, content: bytes, source: PathLike = "the archive") -> tuple[dict[str, Any], Arrays]:
    """Return the header and arrays of the archive `content`, upgraded to the current format. Errors name `source`."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").item())
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise DamagedFileError(f"{source} is damaged, or is not a ccea {file_type} file ({error})") from None
    _check_and_migrate(file_type, header, arrays, source)
    return header, arrays


def read_archive(file_type: str, path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the header and arrays of the archive at `path`, upgraded to the current format."""
    return decode_archive(file_type, retry_on_permission_error(path.read_bytes), path)


def select_by_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with `prefix`, with the prefix removed from their names."""
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
