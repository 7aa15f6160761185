"""Selecting among the candidates of a hybrid system."""

from st.asr.base import Candidate
from st.pipeline.hybrids import rescore_nbest, select_mbr
from st.text.caption import Caption


def create_candidates(*texts):
    """Return candidates with `texts`, from the best score to the worst."""
    return [Candidate(Caption(text), score=-rank) for rank, text in enumerate(texts)]


def test_mbr_selects_the_text_that_both_branches_support():
    cascade = create_candidates("the fare opens at nine", "the fair opens at nine", "the fare opens at night")
    direct = create_candidates("a fair opens at nine", "the fair opens at 9")
    assert select_mbr([cascade, direct]).caption.committed == "the fair opens at nine"
    assert rescore_nbest([cascade]).caption.committed == "the fare opens at nine"


def test_mbr_weighs_branches_equally_whatever_their_candidate_count():
    groups = [create_candidates("aaaa", "aaaa", "bbbb"), create_candidates("bbbb")]
    assert select_mbr(groups).caption.committed == "bbbb"


def test_rescoring_excludes_a_loop():
    candidates = create_candidates(
        "He sat down, and sat down, and sat down.", "He sat down.", "He sits down.", "He"
    )
    assert rescore_nbest([candidates]).caption.committed == "He sat down."
