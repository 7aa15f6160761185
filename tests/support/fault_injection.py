"""Runs `st` with faults injected into its workers. Execute this file in place of the `st` command.

A file in the directory $FAULT_DIRECTORY names the fault for the recording of the same name: `crash once`,
`crash` or `hang`.
"""

import os
import signal
import sys
import threading
from pathlib import Path

from st.batch.file_worker import FileWorker
from st.cli.main import main
from st.evaluation.runners.worker import EvaluationWorker


def inject_faults(task, get_recording_path):
    """Wrap the worker method `task`. `get_recording_path` takes the task's item."""
    fault_directory = Path(os.environ["FAULT_DIRECTORY"])

    def run_task(worker, item, on_progress):
        if (fault_file := fault_directory / Path(get_recording_path(item)).name).exists():
            fault = fault_file.read_text()
            if fault == "crash once":
                fault_file.unlink()
            if fault == "hang":
                threading.Event().wait()
            os.kill(os.getpid(), signal.SIGKILL)
        return task(worker, item, on_progress)

    return run_task


FileWorker.translate_file = inject_faults(FileWorker.translate_file, lambda task: task.input_file.path)
EvaluationWorker.translate_audio = inject_faults(
    EvaluationWorker.translate_audio, lambda tasks: getattr(tasks[0].audio, "path", "clip")
)

if __name__ == "__main__":
    sys.exit(main())
