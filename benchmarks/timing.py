"""Times function calls, in the same way for st and for its peers."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class TimedOutputs(NamedTuple):
    """The output and the wall-clock duration of the call on each input."""

    outputs: list[Any]
    times_s: list[float]


def time_calls(function: Callable[[Any], Any], inputs: Sequence[Any], warm_up_input: Any) -> TimedOutputs:
    """Call `function` on `warm_up_input` without timing it, and then time it on each of `inputs`."""
    function(warm_up_input)
    result = TimedOutputs([], [])
    for item in inputs:
        start_s = time.perf_counter()
        result.outputs.append(function(item))
        result.times_s.append(time.perf_counter() - start_s)
    return result
