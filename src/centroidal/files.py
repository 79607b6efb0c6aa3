"""Writing a file so that a reader sees the old one or the new one, never a part."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which replaces `path` if all goes well."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        # A private file stays private when it is replaced.
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
