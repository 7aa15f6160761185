"""The subprocess that converts one model to ONNX. Its arguments are MODEL_DIRECTORY and OUTPUT_DIRECTORY.

It exits when its standard input is closed, so it never outlives its parent.
"""

import os
import sys
import threading
from pathlib import Path

from st.engine.loading.export_cache import EXIT_WRITE_ERROR
from st.errors import StError
from st.models.checkpoint import Checkpoint
from st.models.registry import open_model


def main(model_directory: str, output_directory: str) -> int:
    """Export the model, and return the exit status. After a failure, the last line printed is its cause."""
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    # This imports torch, which takes seconds, so the thread above must already be running.
    from st.engine.loading.conversion import export_model

    try:
        export_model(open_model(Checkpoint(model_directory, Path(model_directory))), Path(output_directory))
    except StError as error:
        print(error, file=sys.stderr)
        return 1
    except OSError as error:
        print(error.strerror, file=sys.stderr)
        return EXIT_WRITE_ERROR
    return 0


def _exit_when_stdin_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
