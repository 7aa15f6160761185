"""Times a peer that is a library, in a subprocess in the peers' environment.

An adapter is a module in this package whose `load_function(**arguments, **setting)` returns the function to
time.
"""

import json
import logging
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

from benchmarks.machine import REPOSITORY_ROOT
from benchmarks.peers.environment import ensure_program
from benchmarks.timing import TimedOutputs, time_calls

Setting = dict[str, int | bool]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PeerLibrary:
    """An `adapter` module, its fixed `arguments`, and the input of its untimed `warm_up` call."""

    adapter: str
    arguments: dict[str, Any]
    warm_up: Any

    def rank_settings(
        self, settings: Sequence[Setting], inputs: Sequence[Any]
    ) -> list[tuple[Setting, TimedOutputs]]:
        """Time each of `settings` on `inputs`, and return them with their results, fastest first."""
        trials = list(zip(settings, self._time_settings(settings, inputs), strict=True))
        for setting, trial in trials:
            log.info("%s took %.2f s with %s", self.adapter, sum(trial.times_s), format_setting(setting))
        return sorted(trials, key=lambda pair: sum(pair[1].times_s))

    def find_fastest_setting(self, settings: Sequence[Setting], inputs: Sequence[Any]) -> Setting:
        return self.rank_settings(settings, inputs)[0][0]

    def time_setting(self, setting: Setting, inputs: Sequence[Any]) -> TimedOutputs:
        return self._time_settings([setting], inputs)[0]

    def _time_settings(self, settings: Sequence[Setting], inputs: Sequence[Any]) -> list[TimedOutputs]:
        """Time each of `settings` on `inputs` in one subprocess. Exit if it fails."""
        request = json.dumps(asdict(self) | {"settings": settings, "inputs": inputs})
        command = [ensure_program("python"), "-m", __name__]
        reply = subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, cwd=REPOSITORY_ROOT)
        if reply.returncode:
            sys.exit(f"The peer {self.adapter} failed.")
        return [TimedOutputs(*result) for result in json.loads(reply.stdout)]


def format_setting(setting: Setting) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def _handle_request(
    adapter: str, arguments: dict[str, Any], warm_up: Any, settings: list[Setting], inputs: list[Any]
) -> list[TimedOutputs]:
    """Time `adapter` with each of `settings`. This runs in the subprocess."""
    load_function = import_module(f"{__package__}.{adapter}").load_function
    return [time_calls(load_function(**arguments, **setting), inputs, warm_up) for setting in settings]


if __name__ == "__main__":
    json.dump(_handle_request(**json.load(sys.stdin)), sys.stdout)
