"""Runs the shell commands from which a corpus gets its audio, once each and only if the user allows it."""

import os
import re
import subprocess
from pathlib import Path

from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.paths import compute_file_id, get_file_signature
from data_prep.utils.task_runner import TaskRunner
from st.utils.atomic_write import write_atomically
from st.utils.child_processes import SAFE_PATH_VARIABLE
from st.utils.stage_cache import ExpectedFile

# shlex is not used, because it raises on unbalanced quotes, and its words would give other file ids.
_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s|<'"]+)""")


class AudioCommands:
    """Saves the output of each command in audio/.

    A file is named by its inputs and written atomically, so it needs no stage record.
    """

    def __init__(self, output: OutputDirectory) -> None:
        self._output = output
        self._commands_by_path: dict[Path, str] = {}

    def register_command(self, command: str) -> str:
        """Schedule `command`, and return the path of its output, which changes with the files it names."""
        words = map("".join, _SHELL_WORD.findall(command))
        signatures = [
            get_file_signature(word) for word in words if word != "." and not word.startswith("/dev/")
        ]
        path = self._output.claim_file(f"audio/{compute_file_id(command, signatures)}.wav")
        self._commands_by_path[path] = command
        return str(path)

    def run_pending(self, runner: TaskRunner) -> dict[str, str]:
        """Run the commands whose output is missing, and return each failure's message by output path."""
        pending = [
            (path, command)
            for path, command in self._commands_by_path.items()
            if not ExpectedFile(path).is_intact()
        ]
        errors = runner.run_tasks("Running commands", _save_command_output, pending)
        return {str(path): error for (path, _), error in zip(pending, errors, strict=True) if error}


def _save_command_output(path: Path, command: str) -> str:
    """Write the standard output of `command` to `path`. Return an error message, or an empty string."""
    # The corpus's own scripts may import the modules beside them.
    environment = {name: value for name, value in os.environ.items() if name != SAFE_PATH_VARIABLE}
    try:
        with write_atomically(path) as file:
            arguments = ["bash", "-o", "pipefail", "-c", command]  # any failure in a pipeline counts
            process = subprocess.run(
                arguments, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE, env=environment
            )
            if process.returncode:
                file.write(bytes(2**16))  # raises if the cause is a full disk, which must not drop the row
            process.check_returncode()
    except subprocess.CalledProcessError as error:
        last_line = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"The command {command!r} failed with status {error.returncode}: {last_line or 'no message'}"
    return ""
