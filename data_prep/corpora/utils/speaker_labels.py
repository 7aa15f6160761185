"""Moves a `Name: ` prefix, as in Zoom's transcripts, from the text of a cue to its speaker."""

import re
from collections import Counter
from dataclasses import replace

from st.text.subtitles.cues import Cue

_LABEL = re.compile(r"(?:>>+ ?|- ?)?\[?([^:：\[\]\n!?]{1,80}?)\]? ?(?::(?:\s+|$)|：\s*)")
_SPEAKER_CHANGE = re.compile(r"^>>+ ?")
_ANNOTATION = re.compile(r"\([^()]*\)|(?<=\w) [|/–-] .*")  # as in "Anna (she/her)" or "Anna | Acme"
_MAX_NAME_WORDS = 5
_NAME_PARTICLES = frozenset("al bin da de del den der di dos du el la le of van von y".split())
# Words of prefixes that are part of the speech.
_DISCOURSE_WORDS = frozenset(
    """note notes nb ps warning caution attention important reminder remember tip hint example question
    answer step chapter part section lesson rule point item number option figure slide exercise task
    first second third next finally update summary conclusion result problem solution error subject topic
    title definition fact quote breaking today listen look said says hinweis achtung wichtig warnung
    beispiel frage antwort schritt kapitel teil regel punkt tipp erstens zweitens drittens fazit remarque
    exemple réponse étape chapitre nota atención importante ejemplo pregunta respuesta paso capítulo
    attenzione esempio domanda risposta atenção exemplo pergunta resposta примечание внимание вопрос
    ответ 注意 注 问题 例如""".split()
)


def extract_speakers(cues: list[Cue]) -> list[Cue]:
    """Return `cues` without speaker labels in their text. Cues with a WebVTT voice are left unchanged."""
    labels = [_find_label(cue.text) for cue in cues if not cue.speaker]
    speakers = _select_speakers(labels)
    stripped = (cue if cue.speaker else _strip_labels(cue, speakers) for cue in cues)
    return [cue for cue in stripped if cue.text]


def _find_label(text: str) -> str | None:
    """Return the candidate speaker label that starts `text`, unless it is a phrase such as "Note"."""
    match = _LABEL.match(text)
    label = _get_label(match) if match else ""
    words = [word.strip(".") for word in label.split()]
    is_discourse = any(
        word.casefold() in _DISCOURSE_WORDS and (index == 0 or word.islower())
        for index, word in enumerate(words)
    )
    return label if label and not is_discourse else None


def _get_label(match: re.Match[str]) -> str:
    return " ".join(match[1].split())


def _select_speakers(labels: list[str | None]) -> set[str]:
    """Return those of `labels`, which has one candidate or None per cue, that name speakers.

    A colon is also punctuation, so a label counts only if the file as a whole uses labels.
    """
    counts = Counter(filter(None, labels))
    names = {label for label in counts if _is_name(label)}
    recurring = {label for label, count in counts.items() if count > 1}
    supported_count = sum(counts[label] for label in names | set(filter(str.islower, recurring)))
    if supported_count > 1 and 2 * supported_count > len(labels):  # most cues are labeled
        is_fully_labeled = counts.total() == len(labels)
        short_labels = {label for label in counts if is_fully_labeled and len(label.split()) <= 2}
        return names | recurring | short_labels
    if len(labels) == 1:
        return {label for label in names if " " in label}
    if len(names & recurring) > 1:  # labeled only where the speaker changes
        return {label for label in names if label in recurring or " " in label or label.isupper()}
    capitalized = set(filter(str.isupper, names))  # as in captions for the deaf and hard of hearing
    return capitalized if sum(counts[label] for label in capitalized) > 1 else set()


def _is_name(label: str) -> bool:
    """Return whether each word of `label` is capitalized, a number, a name particle or caseless."""
    words = _ANNOTATION.sub("", label).split()
    if not 0 < len(words) <= _MAX_NAME_WORDS or not any(map(str.isalnum, label)):
        return False
    return all(not word.islower() or word in _NAME_PARTICLES or "@" in word for word in words)


def _strip_labels(cue: Cue, speakers: set[str]) -> Cue:
    """Return `cue` without the labels in `speakers`. It gets a speaker only if it has exactly one."""
    lines, cue_speakers = [], set()
    for line in cue.text.split("\n"):
        if (match := _LABEL.match(line)) and _get_label(match) in speakers:
            cue_speakers.add(_get_label(match))
            line = line[match.end() :]
        lines.append(_SPEAKER_CHANGE.sub("", line))
    is_single_speaker = len(cue_speakers) == 1 and _find_label(cue.text) in cue_speakers
    return replace(
        cue, text="\n".join(filter(None, lines)), speaker=min(cue_speakers) if is_single_speaker else ""
    )
