"""Parses splits and languages from the names of files and directories."""

import re

from st.languages import COMMON_LANGUAGES, parse_language
from st.manifest import is_training_split

SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|dev(elopment|test)?|val(id(ation)?)?|(news)?test|tst|eval(uation)?)(?![a-z])",
    re.IGNORECASE,
)
_LANGUAGE_TAG = r"([a-z]{2})([-_](?:[A-Z]{2}|Han[st]|Latn|Cyrl|cn|tw)|-(?:br|se)(?=_))?(?![A-Za-z])"
_LANGUAGE_PAIR = re.compile(rf"(?<![a-z])(?={_LANGUAGE_TAG}[-_]{_LANGUAGE_TAG})")
_ASR_LANGUAGE = re.compile(rf"_asr_{_LANGUAGE_TAG}$")

AUDIO_EXTENSIONS = """.wav .flac .opus .ogg .oga .mp3 .m4a .aac .wma .aif .aiff .amr .sph .mka .mp4 .m4v .mkv
.webm .mov .avi .mpg .mpeg .ts .wmv .flv .3gp""".split()  # in order of preference


def find_split(name: str) -> str:
    """Return the split in `name`, such as `dev` for calls_dev or calls.dev.v2, or an empty string."""
    if match := SPLIT_WORD.search(name):
        return normalize_split(match[0]) + re.sub(r"[^\w-]+", "_", name[match.end() :].partition(".")[0])
    return ""


def find_directory_split(*directory_names: str) -> str:
    """Return the first of `directory_names` that is exactly a split word, or an empty string."""
    return next((normalize_split(name) for name in directory_names if SPLIT_WORD.fullmatch(name)), "")


def normalize_split(word: str) -> str:
    return "train" if word.lower() == "training" else word.lower()


def resolve_toolkit_split(name: str, is_given_directly: bool) -> str:
    """Return the split of the Kaldi directory or fairseq table `name`.

    These toolkits have one per split, so an unknown `name` is a split of its own and not training data,
    unless the user gave its path directly.
    """
    split = find_split(name)
    return split if is_given_directly or is_training_split(split) else name


def find_language_pair(*names: str) -> tuple[str | None, str | None]:
    """Return the first (source, target) in `names`, such as train.en-de or train_st_zh-CN_en."""
    for name in names:
        for source, source_subtag, target, target_subtag in _LANGUAGE_PAIR.findall(name):
            if {source, target} <= COMMON_LANGUAGES:
                return _parse_tag(source, source_subtag), _parse_tag(target, target_subtag)
    return None, None


def find_asr_language(name: str) -> str | None:
    """Return the language in a `name` such as train_asr_zh-CN."""
    match = _ASR_LANGUAGE.search(name)
    return _parse_tag(match[1], match[2] or "") if match and match[1] in COMMON_LANGUAGES else None


def _parse_tag(language: str, subtag: str) -> str:
    """Return the code for `language` with `subtag`, which is empty or starts with its separator."""
    return parse_language(f"{language}-{subtag[1:]}") if subtag else language
