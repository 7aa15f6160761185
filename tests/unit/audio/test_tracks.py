"""Ranking of audio tracks by their metadata."""

from st.audio.tracks import AudioTrack, rank_tracks


def test_commentary_ranks_below_the_main_track():
    commentary = AudioTrack(0, "en", 1, 2, is_default=True, is_secondary=True)
    main = AudioTrack(1, "en", 2, 2, is_default=False, is_secondary=False)
    assert rank_tracks([commentary, main], ["en"]) == rank_tracks([commentary, main]) == [main, commentary]
