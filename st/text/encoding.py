"""Detects the encoding of the files that users save from spreadsheets and subtitle editors."""

import logging
from collections.abc import Iterable
from functools import lru_cache

import langcodes

log = logging.getLogger(__name__)

_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_DEFAULT_CODE_PAGE = "cp1252"
_LANGUAGES_BY_CODE_PAGE = {
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "cp1250": "bs cs hr hu pl ro sk sl sq sr tk",
    "cp1251": "ba be bg kk mk mn ru sr tg tt uk",
    "cp1253": "el",
    "cp1254": "az tr uz",
    "cp1255": "he yi",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp1258": "vi",
    "gb18030": "yue zh",
    "big5hkscs": "yue zh",
}


def detect_encoding(sample: bytes, languages: Iterable[str], name: str) -> str:
    """Return the codec for `sample`: Unicode, or the Windows code page of one of `languages`.

    A short file has too few letters to choose among all code pages, so `languages` limits the candidates.
    Raises `UnicodeError` for binary data. `name` identifies the file in the log.
    """
    import chardet  # slow to import

    code_pages = {page for lang in languages if lang != "en" for page in _get_code_pages(lang)}
    encoding = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=[*_UNICODE_ENCODINGS, *(code_pages or [_DEFAULT_CODE_PAGE])],
        no_match_encoding="utf-8",
    )["encoding"]
    if encoding is None:
        raise UnicodeError("binary data")
    if not (sample.isascii() or encoding.lower().startswith("utf")):
        _warn_once(f"{name} is not valid UTF-8, so it is decoded as {encoding}.")
    return encoding


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    """Log `message` as a warning, unless the cache shows that it was logged recently."""
    log.warning(message)


def is_western_european(lang: str) -> bool:
    """Return whether Windows-1252 has the letters of `lang`."""
    script = langcodes.Language.get(lang).maximize().script
    return script == "Latn" and _get_code_pages(lang) == [_DEFAULT_CODE_PAGE]


def _get_code_pages(lang: str) -> list[str]:
    """Return the Windows code pages in which text in `lang` is usually saved."""
    base_language = lang.partition("-")[0]
    pages = [page for page, codes in _LANGUAGES_BY_CODE_PAGE.items() if base_language in codes.split()]
    return pages or [_DEFAULT_CODE_PAGE]
