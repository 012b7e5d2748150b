"""Open the files that users name."""

import gzip
import os
import zlib
from pathlib import Path

import charset_normalizer

from phylocause.graphs.errors import InputError, suggestion

FilePath = str | os.PathLike[str]
MAX_BYTES = 1_000_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def file_name(path: FilePath) -> str:
    return Path(path).name or str(path)


def check_size(n_bytes: int, name: str) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"'{name}' holds more than {MAX_BYTES // 1_000_000:,} MB of data, the most that is read. "
            "Save only the trees or columns that you need."
        )


def read_bytes(path: FilePath) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got a {type(path).__name__}. For objects, use Study.")
    file = Path(path).expanduser()
    try:
        check_size(file.stat().st_size, file.name)
        with file.open("rb") as plain:
            stream = gzip.GzipFile(fileobj=plain) if plain.peek(2).startswith(b"\x1f\x8b") else plain
            chunks, size = [], 0
            while chunk := stream.read(1 << 22):
                chunks.append(chunk)
                size += len(chunk)
                check_size(size, file.name)
    except FileNotFoundError:
        nearest = suggestion(file.name, (other.name for other in file.parent.glob("*")))
        raise InputError(f"There is no file '{path}'.{nearest or ' Check the path.'}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"'{file.name}' is a damaged or incomplete gzip file. Save or download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot open '{path}': {error.strerror}. Give the path of a readable file.") from None
    if not size:
        raise InputError(f"'{file.name}' is empty. Save or download it again.")
    return b"".join(chunks)


def decode(content: bytes, name: str) -> str:
    # Trees and tables are mostly punctuation, which the default threshold would reject as noise.
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"'{name}' is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text.")
    return str(match)
