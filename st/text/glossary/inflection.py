"""Inflects glossary terms and the articles that agree with them."""

import regex


def _build_declensions(stems: str, endings: str) -> str:
    """Return a group of `_ARTICLE_TABLES` for each of `stems`, with each of `endings` appended."""
    return ";".join(",".join(stem + ending for ending in endings.split(",")) for stem in stems.split())


# By language: groups of articles and determiners that differ only in gender, case or elision
_ARTICLE_TABLES = {
    "en": "a,an",
    "de": "in der,im; an der,am; von der,vom; bei der,beim; in die,in den,ins; zum,zur;"
    "der,die,das,den,dem,des;"
    f"{_build_declensions('ein kein mein dein sein ihr unser', ',e,en,em,er,es')};"
    f"{_build_declensions('dies jed', 'e,en,em,er,es')}",
    "fr": "du,de la,de l'; au,à la,à l'; le,la,l'; un,une; ce,cet,cette; mon,ma; ton,ta; son,sa;"
    "de,d'; que,qu'",
    "es": "del,de la; al,a la; el,la; los,las; un,una; unos,unas; este,esta; estos,estas; ese,esa",
    "it": "il,lo,la,l'; i,gli,le; un,uno,una,un'; questo,questa;"
    + _build_declensions("del al nel dal sul", ",lo,la,l'"),
    "pt": "o,a; os,as; um,uma; do,da; dos,das; no,na; nos,nas; ao,à; pelo,pela; este,esta; esse,essa",
    "nl": "de,het; deze,dit",
}
_ARTICLES = {
    lang: [group.strip().split(",") for group in table.split(";")] for lang, table in _ARTICLE_TABLES.items()
}
_VOWEL = regex.compile(r"(?i)[aeiouàâéèêîôûœ]")
_ENGLISH_VOWEL_SOUND = regex.compile(
    r"(?i:(?!uni[^mnd]|u[bkrstv][aeiou]|eu|onc?e\b)[aeiou]|hour|heir|hono|honest)|[FHLMNRSX]\p{Lu}{1,2}\b|8"
)
_ONLY_BEFORE_VOWEL = regex.compile(r".*'|cet")
_ONLY_BEFORE_CONSONANT = {
    "fr": regex.compile(r"du|au|(?:de |à )?la|le|ce|[mts]a|de|que"),
    "it": regex.compile(r"i|un[oa]|.*l[oa]?"),
}
# By language: the first pattern that matches the end of a word, and its replacement in the plural
_PLURAL_RULES = {
    "en": [(r"(?<=ss|us|x|[cs]h)$", "es"), (r"(?<![aeiou])y$", "ies"), (r"(?<!s)$", "s")],
    "fr": [(r"al$", "aux"), (r"(?<=[ae]u)$", "x"), (r"(?<![sxz])$", "s")],
    "es": [(r"ón$", "ones"), (r"z$", "ces"), (r"(?<=[aeiou])$", "s"), (r"(?<![sx])$", "es")],
    "pt": [
        (r"ão$", "ões"),
        (r"m$", "ns"),
        (r"(?<=[aeou])l$", "is"),
        (r"(?<=[rz])$", "es"),
        (r"(?<!s)$", "s"),
    ],
}
_COMPLEMENT = regex.compile(r" (?:of|for|in|to|de|du|des|del|d[oa]s?|à|aux?|en|em|pour|para|par|sur) | d['’]")
_MIN_STEM_LENGTH, _MAX_SUFFIX_LENGTH = 3, 3  # letters


def find_article(text: str, noun: str, lang: str) -> tuple[int, list[str]]:
    """Return the start of the article that ends `text`, and its forms that may precede `noun`.

    Each form ends with its space or apostrophe. Without an article, return `len(text)` and one empty form.
    """
    ending = text[-16:].lower().replace("’", "'")
    for group in _ARTICLES.get(lang, ()):
        for form in map(_add_space, group):
            if ending.endswith(form) and not ending[: -len(form)][-1:].isalnum():
                start = len(text) - len(form)
                forms = [_add_space(other) for other in group if _can_precede(other, noun, lang)]
                forms = [other.replace("'", "’") if "’" in text else other for other in forms]
                return start, [other.capitalize() if text[start].isupper() else other for other in forms]
    return len(text), [""]


def are_article_forms(first: str, second: str, lang: str) -> bool:
    """Return whether two words, with any apostrophe, are forms of one article."""
    words = {word.lower().replace("’", "'") for word in (first, second)}
    return any(words <= set(group) for group in _ARTICLES.get(lang, ()))


def has_same_stem(first: str, second: str) -> bool:
    """Return whether two words differ only in their endings."""
    stem_length = max(_MIN_STEM_LENGTH, len(first) - _MAX_SUFFIX_LENGTH, len(second) - _MAX_SUFFIX_LENGTH)
    first_stem, second_stem = first.lower()[:stem_length], second.lower()[:stem_length]
    return first_stem == second_stem and (first + second).isalpha()


def pluralize_phrase(phrase: str, lang: str) -> str:
    """Return the regular plural of a noun phrase in lower case, or `phrase` if `lang` has no rules here."""

    def pluralize_word(word: str) -> str:
        rules = _PLURAL_RULES.get(lang, ()) if word.islower() and word[-1].isalpha() else ()
        return next((regex.sub(*rule, word) for rule in rules if regex.search(rule[0], word)), word)

    end = complement.start() if (complement := _COMPLEMENT.search(phrase)) else len(phrase)
    words = phrase[:end].split(" ")
    first = len(words) - 1 if lang == "en" else 0  # English modifiers do not agree
    return " ".join([*words[:first], *map(pluralize_word, words[first:])]) + phrase[end:]


def _add_space(form: str) -> str:
    return form if form.endswith("'") else f"{form} "


def _can_precede(form: str, noun: str, lang: str) -> bool:
    """Return whether the elision rules of `lang` allow the article `form` before `noun`."""
    if lang == "en":
        return (form == "an") == bool(_ENGLISH_VOWEL_SOUND.match(noun))
    if lang not in _ONLY_BEFORE_CONSONANT or noun[0] in "hHyY":  # the spelling does not decide the elision
        return True
    return not (_ONLY_BEFORE_CONSONANT[lang] if _VOWEL.match(noun) else _ONLY_BEFORE_VOWEL).fullmatch(form)
