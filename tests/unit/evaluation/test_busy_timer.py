from st.evaluation.runners.busy_timer import BusyTimer


def test_overlapping_intervals_count_once_and_idle_time_is_excluded():
    timer = BusyTimer(iter([10, 13, 14, 20, 22]).__next__)
    with timer.measure_interval() as outer, timer.measure_interval() as inner:
        pass
    with timer.measure_interval() as later:
        pass
    assert (inner.seconds, outer.seconds, later.seconds) == (3, 1, 2)
