"""The lag that the engine's metrics report."""

from st.events import Segment, Text, Word
from streaming.runtime.metrics import WordLagTracker


def test_word_lag_runs_from_its_end_to_the_commit_of_its_first_character():
    words = Word(" Good", 0, 1, 1), Word(" day,", 1, 2, 1), Word(" all.", 2, 3, 1)
    tracker = WordLagTracker()
    for _ in range(2):
        for clock_s, committed in ((1.2, ""), (2.5, " Good day"), (3.25, ", all.")):
            assert tracker.add_event(Text("en", 0, committed, ""), clock_s) == []
        assert tracker.add_event(Segment("en", 0, "Good day, all.", 0, 3, "en", words), 9) == [1.5, 0.5, 0.25]
