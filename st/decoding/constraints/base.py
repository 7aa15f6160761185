"""The interface of a constraint on a decoder's output, such as a glossary's terms."""

from collections.abc import Callable

from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Job

# Takes the search context, the committed prefix, and the whole hypothesis that the search found. Returns a
# hypothesis with the same prefix that satisfies the constraint, for which it may search again.
type DecodingConstraint = Callable[[SearchContext, Hypothesis, Hypothesis], Job[Hypothesis]]
