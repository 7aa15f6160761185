"""Normalizes language names and tags to one code for each language."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache

import langcodes

from st.errors import LanguageError

# Speech and translation models use the code on the right.
_MODEL_CODES = {"nb": "no", "fil": "tl", "pbt": "ps"}

# In the order of M2M-100's language tokens.
M2M100_LANGUAGES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl
gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no
ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh
zu""".split()
_WHISPER_ONLY = "as bo eu fo haw la mi mt nn sa sn te tg tk tt yue".split()
_M2M100_ONLY = "ast ceb ff fy ga gd ig ilo lg or ss tn wo xh zu".split()
_MAX_SPELLING_LENGTH = 80  # bounds the size of the cache keys, which clients control
ORIGINAL = "original"  # the target that means the spoken language
# The languages whose text st converts from one script to another.
_SCRIPTS = {"zh": ("Hans", "Hant"), "yue": ("Hans", "Hant"), "sr": ("Cyrl", "Latn"), "bs": ("Cyrl", "Latn")}
SCRIPT_TARGETS = ("zh-Hans", "zh-Hant", "sr-Cyrl", "sr-Latn")  # menus list these with the languages
_SCRIPT_BY_REGION = {"CN": "Hans", "SG": "Hans", "MY": "Hans", "TW": "Hant", "HK": "Hant", "MO": "Hant"}
# Multi-target Opus-MT models list these beside the tag that they were trained with, such as swa or nep.
_SECONDARY_TAGS = {*"als arb azj cnr ekk hbs khk lvs mol nor npi prs swc swh uzn ydd zho".split()}
COMMON_LANGUAGES = {*M2M100_LANGUAGES, *_WHISPER_ONLY} - {"ns"}
WHISPER_LANGUAGES = COMMON_LANGUAGES - set(_M2M100_ONLY)  # Cantonese only from large-v3 on


@lru_cache(maxsize=1024)
def parse_language_tag(tag: str) -> str | None:
    """Return the language code of a BCP 47 or ISO 639 `tag` such as `de-DE` or `deu_Latn`, or None."""
    with suppress(ValueError):
        code = langcodes.Language.get(tag).prefer_macrolanguage().language
        if code and langcodes.tag_is_valid(code):
            return _MODEL_CODES.get(code, code)
    return None


def parse_language(spelling: str) -> str:
    """Return the code for `spelling`: `de` for de, DE, de-DE, deu, German or Deutsch.

    Raise `LanguageError` if `spelling` is not a language.
    """
    spelling = str(spelling).strip()
    code = parse_language_tag(spelling) if len(spelling) <= _MAX_SPELLING_LENGTH else None
    if code not in COMMON_LANGUAGES and len(spelling) <= _MAX_SPELLING_LENGTH:
        code = _parse_language_name(spelling) or code  # some names, such as Lao and Ewe, look like tags
    if code is None:
        raise LanguageError(
            f"Unknown language {spelling[:40]!r}: "
            f"give its name or a code ({format_languages(COMMON_LANGUAGES)})."
        )
    return code


# For the rows of a corpus. Do not use it for client input, whose length is unbounded.
parse_language_cached = lru_cache(parse_language)


def find_exact_language(spelling: str) -> str | None:
    """Return the code if `spelling` is a tag or a complete name, or else None.

    Unlike `parse_language`, this is safe for a word that may not be a language at all.
    """
    code = parse_language_tag(spelling)
    return (
        code
        if code in COMMON_LANGUAGES
        else get_codes_by_name().get(spelling.partition("(")[0].strip().casefold())
    )


@cache
def get_codes_by_name() -> dict[str, str]:
    """Map each common language's casefolded name, in English and in the language itself, to its code."""
    return {
        get_name(code).casefold(): code
        for code in sorted(COMMON_LANGUAGES)
        for get_name in (get_autonym, get_language_name)
    }


def _parse_language_name(name: str) -> str | None:
    """Return the code of the language called `name` in any language, or None."""

    def find_code(words: list[str]) -> str | None:
        with suppress(LookupError):
            return parse_language_tag(str(langcodes.find(" ".join(words))))
        return None

    words = name.split()
    # `langcodes.find` accepts a prefix, so it would read a list such as "english french" as English.
    is_list = (
        len(words) > 1
        and name[-1] != ")"
        and find_code(words[:1]) == find_code(words) != find_code(words[-1:]) is not None
    )
    return (
        None
        if is_list or len(name) <= 2 or not (name[0].isalpha() and name.isprintable())
        else find_code(words)
    )


def parse_source_language(spelling: str | None) -> str | None:
    """Return the code for `spelling`, or None for None and `auto`, which select language detection."""
    return None if spelling is None or spelling.lower() == "auto" else parse_language(spelling)


def parse_target_language(spelling: str) -> str:
    """Return the language's code, with the script or region if it selects a script, as in `zh-TW`.

    Raise `LanguageError` for a script that st cannot write.
    """
    if (spelling := str(spelling).strip()).lower() == ORIGINAL:
        return ORIGINAL
    code = parse_language(spelling)
    requested = _parse_locale(spelling, code)
    if code in _SCRIPTS and requested.script in (None, *_SCRIPTS[code]):
        has_regional_script = "Hant" in _SCRIPTS[code] and requested.territory in _SCRIPT_BY_REGION
        subtags = code, requested.script, requested.territory if has_regional_script else None
        return "-".join(filter(None, subtags))
    default_script = langcodes.Language.get(code).maximize().script
    if requested.script not in (None, default_script) and (code, requested.script) != ("ko", "Hang"):
        raise LanguageError(
            f"st cannot write {get_language_name(code)} in the {requested.script} script: "
            f"give the target {code}."
        )
    return code


def _parse_locale(spelling: str, code: str) -> langcodes.Language:
    """Return the subtags of a tag, or of a name such as `Traditional Chinese` or `Serbian (Latin)`."""
    if parse_language_tag(spelling) == code:
        return langcodes.Language.get(spelling)
    qualifier = spelling.partition("(")[2].removesuffix(")")
    for subtag_type, name in (("script", qualifier), ("territory", qualifier), ("language", spelling)):
        with suppress(LookupError):
            return langcodes.Language.find_name(subtag_type, name)
    return langcodes.Language.get(code)


def get_base_language(target: str) -> str:
    """Return the code that models use for the normalized `target`: `zh` for `zh-TW`."""
    language = target.partition("-")[0]
    return language if language in _SCRIPTS else target  # a private-use code such as x-abc stays whole


def get_script(target: str) -> str | None:
    """Return the ISO 15924 script that the normalized `target` selects, if any."""
    subtags = target.removeprefix(get_base_language(target)).split("-")[1:]
    return _SCRIPT_BY_REGION.get(subtags[0], subtags[0]) if subtags else None


def match_target(target: str, offered: Iterable[str]) -> str | None:
    """Return the best of the `offered` targets that has the language of `target` and no other script."""
    language, script = get_base_language(target), get_script(target)
    default_script = script and langcodes.Language.get(language).maximize().script
    matches = [
        code
        for code in offered
        if get_base_language(code) == language and script in (None, get_script(code) or default_script)
    ]
    return max(matches, key=lambda code: (code == target, get_script(code) == script), default=None)


def parse_offered_language(spelling: str) -> str:
    """Return the target code for a language that a server or a room offers, which cannot be `original`."""
    parse_language(spelling)
    return parse_target_language(spelling)


def parse_target_languages(spellings: str | Iterable[str]) -> tuple[str, ...]:
    """Return the distinct target codes for `spellings`, in order. Raise `LanguageError` if there are none."""
    codes = tuple(
        dict.fromkeys(map(parse_target_language, [spellings] if isinstance(spellings, str) else spellings))
    )
    if not codes:
        raise LanguageError("Name at least one target language, such as en.")
    return codes


def map_language_tokens(tokens: Mapping[str, int]) -> dict[str, int]:
    """Convert `tokens`, a model's token IDs by its own language tags, to token IDs by language code.

    If a language has several tags, the one in its default script is used.
    """

    def has_default_script(tag: str) -> bool:
        code, _, script = tag.partition("_")
        return script in ("", langcodes.Language.get(parse_language_tag(code) or "und").maximize().script)

    ranked = sorted(
        tokens, key=lambda tag: (has_default_script(tag), tag[:3] not in _SECONDARY_TAGS, -tokens[tag])
    )
    return {parse_language_tag(tag) or tag: tokens[tag] for tag in ranked}


def get_language_name(code: str) -> str:
    """Return the English name of the language `code`."""
    return langcodes.Language.get(code).display_name()


def get_autonym(code: str) -> str:
    """Return the name of the language `code` in that language."""
    language = langcodes.Language.get(code)
    return language.display_name(language.maximize()) if get_script(code) else language.autonym()


def is_right_to_left(code: str) -> bool:
    return langcodes.Language.get(code).maximize().script in ("Arab", "Hebr", "Thaa")


def format_languages(codes: Iterable[str]) -> str:
    return ", ".join(sorted(codes))
