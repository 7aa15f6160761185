"""Admission control."""

import time
from types import SimpleNamespace

import pytest

from streaming.errors import BusyError
from streaming.runtime.admission import AdmissionController


class FakeSession:
    def __init__(self, cost=1):
        self.cost = cost

    def estimate_cost(self):
        return self.cost


def test_session_is_refused_only_if_its_cost_exceeds_the_remaining_capacity():
    admission = AdmissionController(capacity=4)
    admission.admit(FakeSession(2))
    with pytest.raises(BusyError, match="fewer targets"):
        admission.admit(FakeSession(2.1))
    admission.admit(FakeSession(2))
    assert (admission.session_count, admission.load) == (2, 4)


def test_late_engine_is_full_regardless_of_its_capacity_until_it_is_empty():
    admission, session = AdmissionController(capacity=100), FakeSession()
    admission.admit(session)
    admission.record_lateness(0.4)
    admission.check_capacity()
    for _ in range(2):
        admission.record_lateness(2)
    with pytest.raises(BusyError):
        admission.check_capacity()
    admission.release(session)
    admission.check_capacity(cost=1000)


def test_idle_session_adds_no_load(monkeypatch):
    admission, session = AdmissionController(capacity=1), FakeSession()
    admission.admit(session)
    assert admission.load == 1
    later_s = time.monotonic() + 61
    monkeypatch.setattr("streaming.runtime.admission.time", SimpleNamespace(monotonic=lambda: later_s))
    assert admission.load == 0
    admission.record_audio(session)
    assert admission.load == 1


def test_update_that_finishes_after_the_release_does_not_readmit_its_session():
    admission, session = AdmissionController(), FakeSession()
    admission.admit(session)
    admission.release(session)
    admission.record_audio(session)
    assert admission.session_count == 0
