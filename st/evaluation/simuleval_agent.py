"""Runs any system as a SimulEval agent: `simuleval --agent-class st.evaluation.simuleval_agent.Agent`."""

import sys
from argparse import ArgumentParser, Namespace
from typing import NoReturn

import numpy as np
from simuleval.agents import SpeechToTextAgent
from simuleval.agents.actions import Action, ReadAction, WriteAction

from st.audio.samples import SAMPLE_RATE, SampleConverter
from st.errors import Setting, StError
from st.evaluation.metrics.units import split_units
from st.events import Segment, Skipped, Text
from st.pipeline.session import Session
from st.pipeline.system import load

_SETTINGS = ("model", "mt", "policy", "latency")


def _exit_with_error(error: StError) -> NoReturn:
    """Exit with the message of `error`, in which each setting of the agent is written as its option."""

    def format_setting(setting: Setting) -> str:
        if setting.name not in (*_SETTINGS, "target", "source", "system"):
            return str(setting)
        return f"--st-{setting.name}" + ("" if setting.value is None else f" {setting.value}")

    sys.exit(f"st: {error.format_message(format_setting)}")


class Agent(SpeechToTextAgent):  # type: ignore[misc]
    """Feeds SimulEval's audio to a live session. The method names are SimulEval's interface."""

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        """Add the options, with the prefix --st- because SimulEval has its own --source and --target."""
        parser.add_argument("--st-target", required=True, help="the language to write")
        parser.add_argument("--st-source", help="the spoken language (default: detected)")
        parser.add_argument("--st-system", default="auto", help="a built-in name, a YAML file or a directory")
        for name in _SETTINGS:
            parser.add_argument(f"--st-{name}", help=f"as st's --{name}")

    def __init__(self, args: Namespace) -> None:
        try:
            self._system = load(args.st_system, **{name: getattr(args, f"st_{name}") for name in _SETTINGS})
            super().__init__(args)
        except StError as error:
            _exit_with_error(error)

    def reset(self) -> None:
        """Open a new session for the next input."""
        super().reset()
        job = self._system.open_session(self.args.st_target, self.args.st_source)
        self._session: Session = self._system.submit(job).result()
        self._converter: SampleConverter | None = None
        self._unsent_text = self._pending_text = ""

    def policy(self) -> Action:
        """Feed the new audio to the session, and write the words that it commits, or else read more."""
        audio, self.states.source = np.array(self.states.source, np.float32), []
        self._converter = self._converter or SampleConverter(self.states.source_sample_rate or SAMPLE_RATE)
        samples = self._converter.convert(audio.mean(1) if audio.ndim > 1 else audio)
        finished = self.states.source_finished
        for event in self._system.submit(self._session.feed_and_drain(samples, flush=finished)).result():
            if isinstance(event, Skipped):
                _exit_with_error(event.build_error())
            if isinstance(event, Text):
                self._unsent_text += event.committed
            self._pending_text = " " if isinstance(event, Segment) else event.pending
        # SimulEval treats each write as whole words, so hold the last one while punctuation may follow it.
        units = split_units(self._unsent_text, self._session.targets[0])
        is_last_word_complete = finished or self._pending_text.startswith(" ")
        self._unsent_text = units.pop() if units and not is_last_word_complete else ""
        return WriteAction("".join(units).strip(), finished) if units or finished else ReadAction()
