"""Transducer search and phrase boosting, on a scripted joint network."""

from types import SimpleNamespace

import numpy as np
import pytest

from st.decoding.boosting import NO_MATCH, PhraseBoost
from st.decoding.transducer import TransducerContext, search_transducer
from st.engine.backends.base import TransducerScores
from st.models.architecture import TransducerConfig

BLANK, VOCAB_SIZE = 0, 6


def search(script, frame_count, beam_size=1, durations=(0, 1, 2), prefix=(), **fields):
    """`script` maps (last token, frame) to a duration and token probabilities. The default is a blank."""
    config = TransducerConfig(1, 1, "relu", durations)
    model = SimpleNamespace(config=config, blank_token=BLANK, max_tokens_per_frame=3)
    fields = {"token_mask": np.zeros(VOCAB_SIZE)} | fields
    job = search_transducer(
        TransducerContext(model, None, np.arange(frame_count), **fields), prefix, beam_size
    )
    scores = None
    while True:
        try:
            request = job.send(scores)
        except StopIteration as stop:
            return stop.value
        steps = [script.get(key, (1, {BLANK: 1})) for key in zip(request.tokens, request.frames, strict=True)]
        probabilities = [[step[1].get(token, 1e-9) for token in range(VOCAB_SIZE)] for step in steps]
        duration_logits = np.array([[duration == step[0] for duration in durations] for step in steps])
        scores = TransducerScores(np.log(probabilities), duration_logits, np.zeros((len(steps), 2)))


def get_tokens(results):
    return [[each.token for each in emissions] for emissions in results]


def test_durations_skip_frames_and_a_blank_always_advances():
    script = {
        (0, 0): (0, {1: 1}),
        (1, 0): (2, {2: 1}),
        (2, 1): (1, {5: 1}),
        (2, 2): (0, {BLANK: 1}),
        (2, 3): (1, {3: 1}),
    }
    (emissions,) = search(script, 5)
    assert [(each.token, each.frame, each.next_frame) for each in emissions] == [
        (1, 0, 0),
        (2, 0, 2),
        (3, 3, 4),
    ]
    assert get_tokens(search(script, 5, prefix=emissions[:2])) == [[1, 2, 3]]


@pytest.mark.parametrize("durations", [(), (0, 1)])
def test_a_loop_on_one_frame_ends(durations):
    assert get_tokens(search({(0, 0): (0, {1: 1}), (1, 0): (0, {1: 1})}, 2, durations=durations)) == [
        [1, 1, 1]
    ]


def test_beam_finds_the_text_that_greedy_search_misses():
    script = {(0, 0): (1, {1: 0.55, 2: 0.45}), (1, 1): (1, {3: 0.6, 4: 0.4}), (2, 1): (1, {5: 1})}
    assert get_tokens(search(script, 3)) == [[1, 3]]
    assert get_tokens(search(script, 3, beam_size=3)) == [[2, 5], [1, 3], [1, 4]]


def test_beam_holds_each_text_once():
    script = {(0, 0): (1, {1: 0.5, BLANK: 0.4, 2: 0.1}), (0, 1): (1, {1: 1})}
    assert get_tokens(search(script, 3, beam_size=3)) == [[1], [2]]


def test_masked_token_is_replaced_by_the_next_best():
    mask = np.array([0, -np.inf, 0, 0, 0, 0])
    assert get_tokens(search({(0, 0): (1, {1: 0.9, 2: 0.1})}, 1, token_mask=mask)) == [[2]]


@pytest.mark.parametrize(("last_probabilities", "expected"), [({3: 0.9, 5: 0.1}, [4, 5]), ({3: 1}, [1, 3])])
def test_boost_counts_only_for_a_complete_phrase(last_probabilities, expected):
    script = {(0, 0): (1, {1: 0.9, 4: 0.1}), (1, 1): (1, {3: 1}), (4, 1): (1, last_probabilities)}
    assert get_tokens(search(script, 2, beam_size=2, boost=PhraseBoost([[4, 5]], 3)))[0] == expected


def test_phrase_that_the_audio_cuts_short_earns_nothing():
    results = search({(0, 0): (1, {1: 0.6, 4: 0.4})}, 1, beam_size=2, boost=PhraseBoost([[4, 5]], 3))
    assert get_tokens(results) == [[1], [4]]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [([1, 2, 9], 2), ([1, 9], 0), ([1, 1, 2], 2), ([1, 2, 3, 9], 2), ([1, 2, 3, 4, 1, 2], 6)],
)
def test_total_bonus_is_that_of_the_complete_phrases(tokens, expected):
    boost, match, total = PhraseBoost([[1, 2], [1, 2, 3, 4]], 1), NO_MATCH, 0
    for token in tokens:
        match, change = boost.advance(match, token)
        total += change
    assert total == expected
