"""Write a file whole, or not at all."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from designlab.errors import DesignError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream whose bytes become the file at `path` once the block ends without an error.

    Until then, and after any failure, the old file is untouched. Its permissions are kept, and a
    link to it is followed. An `OSError` in the block, such as a full disk, is a `DesignError`.
    A pipe or a terminal, such as /dev/stdout, is written to directly.
    """
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        if Path(path).is_fifo() or Path(path).is_char_device():
            with open(path, "wb") as stream:
                yield stream
            return
        if os.path.lexists(target) and not target.is_file():
            raise OSError("it is not an ordinary file")
        with temporary.open("xb") as stream:
            if target.exists():
                _inherit_access(temporary, target.stat())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise DesignError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _inherit_access(file: Path, old: os.stat_result) -> None:
    # Only root may give a file away, and some drives have neither owners nor modes.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(file, -1, old.st_gid)
            os.chown(file, old.st_uid, -1)
    with suppress(PermissionError):
        file.chmod(stat.S_IMODE(old.st_mode))
