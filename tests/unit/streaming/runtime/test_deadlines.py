"""The deadlines of a live session's updates."""

import pytest

from streaming.runtime.deadlines import DeadlineTracker


def compute_relative_deadline_s(updates):
    """Return the deadline of the last of `updates` relative to its time. Each is (audio_s, time_s)."""
    tracker, (*earlier_updates, (audio_s, now_s)) = DeadlineTracker(0), updates
    for update in earlier_updates:
        tracker.record_consumed(*update)
    return tracker.compute_deadline(audio_s, now_s) - now_s


def test_live_audio_is_due_when_it_was_spoken():
    assert compute_relative_deadline_s((0.1, n / 10) for n in range(1, 100)) == pytest.approx(-0.1)
    assert compute_relative_deadline_s([(0.1, 0.1), (1.5, 1.6)]) == pytest.approx(-1.5)


def test_burst_after_a_network_stall_is_due_at_once():
    assert compute_relative_deadline_s([(0.1, 0.1), (4, 7), (3, 7.1)]) == pytest.approx(-3)


def test_audio_ahead_of_real_time_is_not_due():
    assert compute_relative_deadline_s((4, n / 10) for n in range(3)) > 7
    assert compute_relative_deadline_s((0.1, n / 20) for n in range(100)) > 4


def test_long_pause_does_not_make_a_later_burst_due():
    assert compute_relative_deadline_s([(0.1, 3600), *((4, 3600 + n / 10) for n in range(5))]) > 7


def test_lead_from_an_initial_burst_decays():
    updates = [(2, 0), *((0.1, n / 10) for n in range(1, 220))]
    assert compute_relative_deadline_s(updates) == pytest.approx(-0.1)
