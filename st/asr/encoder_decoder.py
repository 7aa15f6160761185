"""The model operations that all attention-based encoder-decoder recognizers share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from st.asr.base import Capabilities, Recognizer
from st.audio.features import HOP_LENGTH
from st.audio.samples import SAMPLE_RATE
from st.audio.segmenter import VAD_WINDOW_S, SpeechSegment
from st.decoding.ctc import CtcPrefixScorer
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.policies.base import SourceTimeline
from st.decoding.timing import find_token_start_frames
from st.engine.causal_encoder import CausalEncoder
from st.engine.chunked_encoder import FRAME_S, ChunkedEncoder, count_frames
from st.engine.fastconformer_encoder import FullContextEncoder
from st.engine.model_runner import ModelRunner
from st.engine.requests import Branch, DecodeOutput, DecodeRequest, Encoding, Job
from st.events import Word
from st.models.family import SpeechModel
from st.models.native import BLANK
from st.models.parameter_count import estimate_parameter_count
from st.models.vocoder import VocoderConfig, check_vocoder
from st.text.words import TokenSpan

_MAX_TOKENS_PER_S = 40  # fast speech in a script that takes three tokens for a letter
_MIN_REPEAT_S = 0.08  # nobody says a word twice in less time
_ATTENTION_SMOOTHING_S = 0.14
_MAX_PAUSE_IN_WORD_S = 0.2
_DEFAULT_CTC_WEIGHT = 0.3


class SpeechScores(NamedTuple):
    """The probabilities that the decoder gives at its first position."""

    languages: dict[str, float]
    no_speech: float


class EncoderDecoderRecognizer(Recognizer):
    """Encodes speech, sets up searches on the encoding, and times their words by cross-attention."""

    is_cacheable = True
    beam_margin = math.inf  # see `SearchContext.beam_margin`
    attention_lead_s = 0.0  # by which a token's cross-attention precedes its speech

    def __init__(
        self,
        model: SpeechModel,
        runner: ModelRunner,
        exact: bool,
        ctc_weight: float | None = None,
        beam: int = 1,
    ) -> None:
        self.model, self.beam, self._runner, self._exact = model, beam, runner, exact
        self.name, self.checkpoints = model.name, [model.checkpoint]
        self.capabilities = _read_capabilities(model)
        decoder = model.architecture.decoder
        self.parameter_count = estimate_parameter_count(model.architecture)
        # A key and a value of 2 bytes for each channel. No model has shorter frames than `FRAME_S`.
        self.encoding_bytes_per_s = decoder.num_layers * decoder.num_heads * decoder.head_dim * 4 / FRAME_S
        self._ctc_weight = _DEFAULT_CTC_WEIGHT if ctc_weight is None else ctc_weight
        self._frame_samples = model.architecture.subsampling * HOP_LENGTH
        self._frame_s = self._frame_samples / SAMPLE_RATE

    def prepare_units(self, vocoder: VocoderConfig, vocoder_name: str) -> None:
        check_vocoder(vocoder, vocoder_name, self.model)

    def create_encoder(self) -> ChunkedEncoder | CausalEncoder | FullContextEncoder:
        """Create the state for encoding one growing segment."""
        if self.model.has_padded_window:
            return ChunkedEncoder(self._runner, self._exact)
        if self.model.architecture.conv_subsampling:
            return FullContextEncoder(self._runner)
        return CausalEncoder(self._runner)

    def score_speech(self, encoding: Encoding) -> Job[SpeechScores]:
        """Compute the probability of each language, and that `encoding` has no speech."""
        model = self.model
        if model.no_speech_token is None and (len(model.languages) == 1 or not model.detects_language):
            return SpeechScores(dict.fromkeys(model.languages, 1 / len(model.languages)), 0)
        branch = Branch([model.start_token])
        (output,) = yield DecodeRequest(self._runner, encoding, [branch], return_distribution=True)
        log_probs = output.distribution[0]
        scores = log_probs[list(model.languages.values())]
        weights = np.exp(scores - scores.max())
        languages = dict(zip(model.languages, (weights / weights.sum()).tolist(), strict=True))
        no_speech = 0 if model.no_speech_token is None else math.exp(log_probs[model.no_speech_token])
        return SpeechScores(languages, no_speech)

    def prepare_search(
        self, speech: SpeechSegment, encoding: Encoding, source_lang: str, output_lang: str
    ) -> Job[SearchContext]:
        """Run any model work that precedes the search for text in `output_lang`, and return its context."""
        yield from ()
        return self.build_search_context(speech, encoding, source_lang, output_lang)

    def build_search_context(
        self, speech: SpeechSegment, encoding: Encoding, source_lang: str, output_lang: str
    ) -> SearchContext:
        """Return the context of a search in which the model's own decoder attends to `encoding`."""
        model, ctc_log_probs, ctc_scorer = self.model, encoding.auxiliary.ctc, None
        prompt = model.build_prompt(source_lang, output_lang)
        free_positions = model.architecture.decoder.max_positions - len(prompt)
        is_ctc_output = model.ctc_predicts_translation == (source_lang != output_lang)
        if ctc_log_probs is not None and self._ctc_weight and is_ctc_output:
            ctc_scorer = CtcPrefixScorer(ctc_log_probs, BLANK, model.eos_token, self._ctc_weight)
        return SearchContext(
            self._runner,
            encoding,
            prompt,
            model.eos_token,
            max_tokens=min(free_positions, math.ceil(speech.duration_s * _MAX_TOKENS_PER_S)),
            content_positions=slice(self._count_frames(speech)),
            suppressed_first=model.begin_suppressed_tokens,
            min_repeat_positions=round(_MIN_REPEAT_S / self._frame_s),
            beam_margin=math.inf if self._exact else self.beam_margin,
            ctc_scorer=ctc_scorer,
        )

    def build_timeline(self, speech: SpeechSegment) -> SourceTimeline:
        """Return the time of each encoder frame of `speech`."""
        times_s = np.arange(self._count_frames(speech)) * self._frame_s + self.attention_lead_s
        return SourceTimeline(times_s, speech.duration_s, round(_ATTENTION_SMOOTHING_S / self._frame_s) | 1)

    def align_words(
        self, speech: SpeechSegment, hypothesis: Hypothesis, spans: Sequence[TokenSpan], offset_s: float = 0
    ) -> list[Word]:
        """Time the words `spans` of `hypothesis`. Each lasts until the next, without silence at its ends.

        `speech` starts `offset_s` seconds into the audio that `hypothesis` attends to.
        """
        if not hypothesis.tokens:
            return []
        first_frame = int(offset_s / self._frame_s)
        attention = np.array(hypothesis.alignment)[:, first_frame : first_frame + self._count_frames(speech)]
        starts_s = find_token_start_frames(attention) * self._frame_s + self.attention_lead_s
        boundaries_s = [*starts_s.clip(max=speech.duration_s), speech.duration_s]
        voiced_starts_s = np.flatnonzero(speech.voiced) * VAD_WINDOW_S
        words = []
        for span in spans:
            times_s = _trim_silence(boundaries_s[span.start], boundaries_s[span.end], voiced_starts_s)
            start_s, end_s = (round(float(speech.start_s + time_s), 3) for time_s in times_s)
            words.append(Word(span.text, start_s, end_s, hypothesis.compute_confidence(span)))
        return words

    def _count_frames(self, speech: SpeechSegment) -> int:
        return count_frames(speech.samples, self._frame_samples)


def compute_decoder_states(context: SearchContext, tokens: Sequence[int]) -> Job[DecodeOutput]:
    """Force-decode `tokens`. The output has states for the prompt's two tags and for each token."""
    branch = Branch([*context.prompt, *tokens])
    (output,) = yield DecodeRequest(
        context.runner, context.encoding, [branch], scored_count=len(tokens) + 2, return_states=True
    )
    return output


def _read_capabilities(model: SpeechModel) -> Capabilities:
    metadata = model.training_metadata
    pairs = ((source, output) for source in model.languages for output in (source, *model.targets))
    return Capabilities(
        tuple(model.languages),
        frozenset(pair for pair in pairs if model.supports_pair(*pair)),
        detects_language=model.detects_language,
        unit_pairs=metadata.s2u_pairs,
        units_follow_text=model.is_two_pass,
        primary_pair=next(iter(metadata.pairs), None),
        max_segment_s=metadata.max_duration_s,
    )


def _trim_silence(start_s: float, end_s: float, voiced_starts_s: np.ndarray) -> tuple[float, float]:
    """Shrink the interval to its longest run of voiced windows, which start at `voiced_starts_s`."""
    inside_s = voiced_starts_s[(start_s < voiced_starts_s + VAD_WINDOW_S) & (voiced_starts_s < end_s)]
    if not len(inside_s):
        return start_s, end_s
    runs = np.split(inside_s, np.flatnonzero(np.diff(inside_s) > _MAX_PAUSE_IN_WORD_S) + 1)
    longest_run = max(runs, key=len)
    return max(start_s, longest_run[0]), min(end_s, longest_run[-1] + VAD_WINDOW_S)
