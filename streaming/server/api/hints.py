"""Parses the form fields with which a client describes its recording: its languages and keywords."""

from starlette.datastructures import FormData

from st.errors import ConfigError, LanguageError
from st.languages import format_languages, parse_language, parse_source_language
from st.text.glossary.entries import ANY_LANGUAGE, Glossary
from st.text.glossary.reader import MAX_TERM_LENGTH
from st.text.glossary.terms import find_words
from streaming.runtime.messages import GetCapabilities
from streaming.server.context import ServerContext
from streaming.server.forms import get_list_field, get_text_field

MAX_KEYWORDS = 200


async def parse_languages(fields: FormData, context: ServerContext) -> tuple[str | None, tuple[str, ...]]:
    """Return the source language, or None to detect it, and the candidates for that detection."""
    source = parse_source_language(get_text_field(fields, "language") or None)
    candidates = tuple(dict.fromkeys(map(parse_language, get_list_field(fields, "languages"))))
    context.check_languages([source, *candidates])
    if source and candidates and source not in candidates:
        raise ConfigError(
            f"`language` is {source}, but `languages` is {format_languages(candidates)}: send only one."
        )
    capabilities = await context.engine.call(GetCapabilities())
    if len(candidates) > 1 and capabilities.source_languages.isdisjoint(candidates):
        raise LanguageError(
            f"The server's model recognizes none of `languages`: {format_languages(candidates)}."
        )
    return source or (candidates[0] if len(candidates) == 1 else None), candidates


def parse_keywords(fields: FormData) -> Glossary:
    """Return the `keywords` field as a glossary of names."""
    keywords = [" ".join(keyword.split()) for keyword in get_list_field(fields, "keywords")]
    if len(keywords) > MAX_KEYWORDS:
        raise ConfigError(
            f"`keywords` has {len(keywords)} items: send {MAX_KEYWORDS} at most, or a glossary."
        )
    if long_keyword := next((keyword for keyword in keywords if len(keyword) > MAX_TERM_LENGTH), None):
        raise ConfigError(f"The keyword {long_keyword[:40]!r}… has over {MAX_TERM_LENGTH} characters.")
    return Glossary({ANY_LANGUAGE: keyword} for keyword in keywords if find_words(keyword))
