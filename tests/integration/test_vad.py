"""Voice activity detection with the Silero model."""

import numpy as np

from st.audio.spans import Span, read_spans
from st.audio.vad import VoiceDetector
from tests.support.media import write_tracks
from tests.support.recordings import split_chunks


def test_probabilities_do_not_depend_on_the_chunk_size(english):
    expected, detector = VoiceDetector()(english), VoiceDetector()
    assert 0.6 < np.mean(np.array(expected) > 0.5) < 0.95
    np.testing.assert_allclose(
        [probability for chunk in split_chunks(english, 0.07) for probability in detector(chunk)],
        expected,
        atol=1e-4,
    )


def test_span_is_read_from_the_track_with_speech(english, tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [(0 * english, None), (english, None)])
    np.testing.assert_allclose(next(read_spans([Span(str(path))])), english, atol=1e-3)
