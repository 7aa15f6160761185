"""The work of a live session, in units of one transcript. The factors are fitted to timed sessions."""

TRANSCRIPT = 1.0
DIRECT = 1.4  # more of the past is encoded again, and more drafts are rejected
DIRECT_BESIDE_TRANSCRIPT = 0.6
HYBRID_MULTIPLIER = 1.5  # on the total, for a system that selects among candidates
TEXT_PER_PARAMETER_RATIO = 0.55  # one target of a cascade, if its text model is as large as the recognizer
