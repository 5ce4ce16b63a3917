"""Writing files so that a failure never damages an earlier one."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]
# Arrow's compressions, by the ending of a file's name.
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# A spreadsheet runs text that starts like this, so writers put an apostrophe before it and readers
# take one off. Text that already has some gets one more, and so comes back as it was.
FORMULA = r"'*[=+\-@\t\r]"
_DRAFT = ".cohawkes-{}.tmp"


def check_writable(path: FilePath) -> Path:
    """The file that `path` stands for, once links are followed."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not an ordinary file")
    # Renaming ignores the file's own permissions, and so does os.access for the superuser.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: the file is read-only")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")
    return target


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once it is complete and on disk."""
    target = check_writable(path)
    draft = target.with_name(_DRAFT.format(secrets.token_hex(6)))
    with _claim(target.parent) as folder:
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
            with suppress(OSError):  # not every file system can sync a folder
                os.fsync(folder)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _claim(path: Path) -> Iterator[int]:
    """The open folder. Writers share a lock on it, so one who is alone can clear dead drafts."""
    folder = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for draft in path.glob(_DRAFT.format("[0-9a-f]" * 12)):
                draft.unlink()
        with suppress(OSError):  # where locks do not work, nothing is cleared either
            fcntl.flock(folder, fcntl.LOCK_SH)
        yield folder
    finally:
        os.close(folder)
