"""Recordings with subtitles beside them: NAME.LANG.srt, NAME.srt, or the same in WebVTT."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from data_prep.corpora.corpus import Corpus, make_row, warn_once
from data_prep.corpora.file_names import AUDIO_EXTENSIONS, find_directory_split
from data_prep.corpora.utils.roll_up import remove_carried_lines
from data_prep.corpora.utils.segments import parse_interval
from data_prep.corpora.utils.speaker_labels import extract_speakers
from st.audio.spans import Span
from st.manifest import Row
from st.text.subtitles.cues import Cue
from st.text.subtitles.reader import SUBTITLE_SUFFIXES, read_cues

_MIN_OVERLAP_RATIO = 0.4  # of the shorter cue's duration, for two cues to be aligned

_STEM_WITH_LANGUAGE = re.compile(
    r"(.+?)[._ -]([A-Za-z]{2,3}(?:-[A-Za-z]{2,4})?|[A-Za-z]+)(?:\.(?:sdh|cc|default))?", re.IGNORECASE
)

type SubtitleFiles = dict[str, Path]  # by language, which is empty if the file name has none
type CueGroup = list[tuple[str, Cue]]  # the (language, cue) pairs of one row, in order of their start


def recognises(corpus: Corpus) -> bool:
    return bool(_find_subtitle_files(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each cue, or for each group of cues that overlap across languages."""
    files_by_recording = _find_subtitle_files(corpus)
    file_languages = {lang for files in files_by_recording.values() for lang in files}
    source = corpus.resolve_source(candidates=() if "" in file_languages else file_languages)
    missing_targets = [lang for lang in corpus.targets if lang not in file_languages]
    default_language = missing_targets[0] if len(missing_targets) == 1 else source
    if "" in file_languages:
        warn_once(f"Subtitles with no language in their name are taken to be in {default_language}.")
    languages = [source, *(corpus.targets or sorted(file_languages - {""}))]
    for recording, files in files_by_recording.items():
        files = {lang or default_language: file for lang, file in sorted(files.items())}
        tracks = {lang: _read_track(files[lang], lang) for lang in languages if lang in files}
        relative_path = recording.relative_to(corpus.path if corpus.path.is_dir() else corpus.path.parent)
        for index, group in enumerate(_align_tracks_by_speaker(tracks)):
            start_s, end_s = group[0][1].start_s, max(cue.end_s for _, cue in group)
            speakers = {cue.speaker for _, cue in group} - {""}
            yield make_row(
                source,
                {
                    lang: " ".join(cue.text for cue_lang, cue in group if cue_lang == lang)
                    for lang in languages
                },
                id=f"{relative_path.with_suffix('')}_{index}",
                split=find_directory_split(*relative_path.parent.parts, recording.parent.name),
                speaker=speakers.pop() if len(speakers) == 1 else "",
                audio=Span(str(recording), *parse_interval(start_s, end_s)),
            )


def _read_track(file: Path, lang: str) -> list[Cue]:
    """Return the cues of `file`, without the repeated lines of roll-up captions and speaker labels."""
    if not (cues := read_cues(file, lang)):
        warn_once(f"{file} has no cues.")
    return extract_speakers(remove_carried_lines(cues))


def _find_subtitle_files(corpus: Corpus) -> dict[Path, SubtitleFiles]:
    """Return the subtitle files of each recording. A corpus that is one file selects its own recording."""
    files_by_extension: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(corpus.path.parent.iterdir()) if corpus.path.is_file() else corpus.find("**/*"):
        files_by_extension[file.suffix.lower()].append(file)
    # The extensions are reversed so that the preferred format overrides the others.
    recordings = {
        _normalize_stem(file): file
        for extension in reversed(AUDIO_EXTENSIONS)
        for file in files_by_extension[extension]
    }
    files_by_recording: dict[Path, SubtitleFiles] = defaultdict(dict)
    for file in (file for extension in reversed(SUBTITLE_SUFFIXES) for file in files_by_extension[extension]):
        if file.stem.lower().endswith(".forced"):  # forced subtitles have only some of the lines
            continue
        match = None if _normalize_stem(file) in recordings else _STEM_WITH_LANGUAGE.fullmatch(file.stem)
        lang = match and corpus.find_language(match[2])
        untagged_path = file.with_name(match[1] + file.suffix) if match and lang else file
        if Path(untagged_path.stem).suffix.lower() in AUDIO_EXTENSIONS:  # as in talk.mp4.srt
            untagged_path = untagged_path.with_suffix("")
        # The audio checks report a missing recording for each row, like a damaged one.
        recording = recordings.get(_normalize_stem(untagged_path), untagged_path.with_suffix(".wav"))
        files_by_recording[recording][lang or ""] = file
    if corpus.path.is_file():
        return {
            recording: files
            for recording, files in files_by_recording.items()
            if corpus.path in (recording, *files.values())
        }
    if files_by_recording and (skipped := sorted({*recordings.values()} - {*files_by_recording})):
        warn_once(f"Skipping {len(skipped)} recordings that have no subtitles, such as {skipped[0]}.")
    return dict(sorted(files_by_recording.items()))


def _normalize_stem(file: Path) -> str:
    """Return the path of `file` without its extension, in lowercase NFC."""
    return normalize("NFC", str(file.with_suffix("")).lower())


def _align_tracks_by_speaker(tracks: dict[str, list[Cue]]) -> list[CueGroup]:
    """Align `tracks`, separately for each speaker if all name the same ones, to keep crosstalk apart."""
    speaker_sets = {frozenset(cue.speaker for cue in cues) for cues in tracks.values()}
    if len(speaker_sets) != 1:
        return _align_tracks(tracks)
    groups = []
    for speaker in sorted(speaker_sets.pop()):
        groups += _align_tracks(
            {lang: [cue for cue in cues if cue.speaker == speaker] for lang, cues in tracks.items()}
        )
    return sorted(groups, key=lambda group: group[0][1].start_s)


def _align_tracks(tracks: dict[str, list[Cue]]) -> list[CueGroup]:
    """Group the cues of `tracks`, keyed by language, that overlap in time.

    Translators put cue boundaries at different times, so a group ends only at a boundary in all languages.
    """
    groups: list[CueGroup] = []
    all_cues = ((lang, cue) for lang, cues in tracks.items() for cue in cues)
    for lang, cue in sorted(all_cues, key=lambda pair: pair[1].start_s):
        if groups and any(
            earlier_lang != lang and _is_overlapping(earlier, cue) for earlier_lang, earlier in groups[-1]
        ):
            groups[-1].append((lang, cue))
        else:
            groups.append([(lang, cue)])
    return groups


def _is_overlapping(earlier: Cue, later: Cue) -> bool:
    shorter_s = min(earlier.end_s - earlier.start_s, later.end_s - later.start_s)
    return earlier.end_s - later.start_s > _MIN_OVERLAP_RATIO * max(shorter_s, 0)
