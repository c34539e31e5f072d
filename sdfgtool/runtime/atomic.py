"""Writing a file so that it is either whole or as it was."""

import os
import shutil
from pathlib import Path


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    target = path.resolve()
    draft = target.with_name(f".sdfgtool-{os.urandom(8).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
            path.write_bytes(content)
            return
        draft.touch(mode, exist_ok=False)
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
