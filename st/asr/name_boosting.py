"""Applies a glossary to a transducer's search. Text that resembles no term is left unchanged."""

from dataclasses import replace

from st.decoding.boosting import PhraseBoost
from st.decoding.transducer import Emissions, TransducerContext, search_transducer
from st.engine.requests import Job
from st.text.glossary.entries import Glossary
from st.text.glossary.terms import contains_any_name
from st.text.words import decode_text

_MIN_BEAM_SIZE = 4
_TOKEN_BONUS = 3.0  # added to the log-probability of each token of a term


def search_with_names(
    context: TransducerContext, prefix: Emissions, beam_size: int, glossary: Glossary, lang: str
) -> Job[list[Emissions]]:
    """Return what `search_transducer` does, unless its best result has words that sound like terms in `lang`.

    A second search then boosts those terms alone. Its results count if one of the terms appears in the best.
    """

    def decode_continuation(emissions: Emissions) -> str:
        return decode_text(context.model.vocabulary, [each.token for each in emissions[len(prefix) :]])

    results = yield from search_transducer(context, prefix, beam_size)
    names = glossary.find_similar_sounding_terms(decode_continuation(results[0]), lang) if glossary else []
    if not names:
        return results
    spellings = {spelling for name in names for spelling in (name, name[0].title() + name[1:])}
    boost = PhraseBoost(map(context.model.tokenize_target, spellings), _TOKEN_BONUS)
    boosted = yield from search_transducer(
        replace(context, boost=boost), prefix, max(beam_size, _MIN_BEAM_SIZE)
    )
    text = decode_continuation(boosted[0])
    return boosted[:beam_size] if contains_any_name(text, names) else results
