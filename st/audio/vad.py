"""Voice activity detection with Silero VAD, run by ONNX Runtime because its own package imports torch."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from st.audio.samples import Samples

VAD_WINDOW_SIZE = 512  # samples for each decision: 32 ms
_CONTEXT_SAMPLES = 64
_WINDOWS_PER_CALL = 256
_TARGET_PEAK, _MAX_GAIN = 0.1, 50
_LEVEL_DECAY = 0.99  # per window, which gives the peak a half-life of 2 s

type _State = tuple[np.ndarray, np.ndarray]  # the LSTM's hidden and cell state
_INITIAL_STATE: _State = (np.zeros((1, 1, 128), np.float32),) * 2
_SPEECH_PROBABILITY, _RESET_PROBABILITY = 0.5, 0.9
_LOUD_RMS_RATIO = 0.3  # of the recent peak RMS
_DROPOUT_WINDOWS = 3
_RETRY_WINDOWS = 32  # 1 s


@cache
def _load_model() -> onnxruntime.InferenceSession:
    # The file is located by path, because importing the package would import torch.
    file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])


def _run_model(windows: np.ndarray, state: _State) -> tuple[list[float], _State]:
    """Return the speech probability of each of `windows`, and the state after the last one."""
    inputs = {"input": windows, "h": state[0], "c": state[1]}
    speech, hidden, cell = _load_model().run(["speech_probs", "hn", "cn"], inputs)
    return speech.ravel().tolist(), (hidden, cell)


class _DropoutMonitor:
    """Detects audio that follows speech and is as loud, but that the model scores as non-speech."""

    def __init__(self) -> None:
        self._peak_rms = 0.0
        self._windows_since_speech = _RETRY_WINDOWS
        self._loud_count = 0

    def detect_dropout(self, rms: float, probability: float) -> bool:
        """Record the next window's `rms` and speech `probability`, and return whether to score it again.

        The result is True once for every `_DROPOUT_WINDOWS` consecutive loud windows that are scored as
        non-speech.
        """
        self._peak_rms = max(rms, self._peak_rms * _LEVEL_DECAY)
        self._windows_since_speech = (
            0 if probability >= _SPEECH_PROBABILITY else self._windows_since_speech + 1
        )
        is_missed = 0 < self._windows_since_speech < _RETRY_WINDOWS and rms > _LOUD_RMS_RATIO * self._peak_rms
        self._loud_count = self._loud_count + 1 if is_missed else 0
        return is_missed and self._loud_count % _DROPOUT_WINDOWS == 0


class VoiceDetector:
    """Scores the windows of one stream, and keeps the model's state between calls."""

    def __init__(self) -> None:
        self._pending_samples: Samples = np.zeros(_CONTEXT_SAMPLES, np.float32)
        self._peak_level = 0.0
        self._state = _INITIAL_STATE
        self._recent_windows = np.zeros((_RETRY_WINDOWS, _CONTEXT_SAMPLES + VAD_WINDOW_SIZE), np.float32)
        self._monitor = _DropoutMonitor()

    def __call__(self, samples: Samples) -> list[float]:
        """Append `samples` to the stream, and return the speech probability of each completed window."""
        audio = np.concatenate([self._pending_samples, samples])
        count = (len(audio) - _CONTEXT_SAMPLES) // VAD_WINDOW_SIZE
        self._pending_samples = audio[count * VAD_WINDOW_SIZE :].copy()
        probabilities: list[float] = []
        for first in range(0, count, _WINDOWS_PER_CALL):
            windows = sliding_window_view(audio, _CONTEXT_SAMPLES + VAD_WINDOW_SIZE)[::VAD_WINDOW_SIZE]
            probabilities += self._score_windows(
                self._normalize_gain(windows[first : first + _WINDOWS_PER_CALL])
            )
        return probabilities

    def _score_windows(self, windows: np.ndarray) -> list[float]:
        """Return the speech probability of each of `windows`.

        The LSTM adapts to a word that is repeated for about 3 s, and then scores it as background noise. So
        after a dropout the last second is scored again from the initial state, which is kept if it finds
        speech.
        """
        history = np.concatenate([self._recent_windows, windows])
        self._recent_windows = history[-_RETRY_WINDOWS:].copy()
        probabilities, self._state = _run_model(windows, self._state)
        for index, rms in enumerate(windows.std(1).tolist()):
            if not self._monitor.detect_dropout(rms, probabilities[index]):
                continue
            retried = history[index + 1 :]  # the first _RETRY_WINDOWS of these end with windows[index]
            if _run_model(retried[:_RETRY_WINDOWS], _INITIAL_STATE)[0][-1] >= _RESET_PROBABILITY:
                rescored, self._state = _run_model(retried, _INITIAL_STATE)
                probabilities[index:] = rescored[_RETRY_WINDOWS - 1 :]
        return probabilities

    def _normalize_gain(self, windows: np.ndarray) -> np.ndarray:
        """Amplify the `windows` whose recent peak is below `_TARGET_PEAK`, as the model misses quiet speech.

        The DC offset of a cheap microphone would count as a peak, so it is subtracted first.
        """
        windows = windows - windows.mean(1, keepdims=True)
        gains = []
        for peak in np.abs(windows).max(1).tolist():
            self._peak_level = max(peak, self._peak_level * _LEVEL_DECAY, _TARGET_PEAK / _MAX_GAIN)
            gains.append(max(1.0, _TARGET_PEAK / self._peak_level))
        return windows * np.array(gains, np.float32)[:, None]
