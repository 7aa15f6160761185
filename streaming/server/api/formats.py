"""Renders a transcript in each of OpenAI's response formats."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from statistics import fmean
from typing import Any

from starlette.responses import JSONResponse, Response

from st.events import Segment
from st.languages import ORIGINAL, get_language_name
from st.text.sentences import find_sentence_ends
from st.text.transcript import MEDIA_TYPES, Transcript

FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
GRANULARITIES = ("segment", "word")


def build_response(
    transcript: Transcript,
    response_format: str,
    duration_s: float,
    granularities: Collection[str],
    extension_fields: dict[str, Any],
) -> Response:
    """Return `transcript` in `response_format`, with `extension_fields` added to the JSON formats.

    A text format is wrapped in JSON if `extension_fields` has `gaps`, so that they cannot go unnoticed.
    """
    if response_format in ("text", "srt", "vtt"):
        content = f"{transcript.text}\n" if response_format == "text" else transcript.render(response_format)
        if "gaps" in extension_fields:
            return JSONResponse({"text": content} | extension_fields)
        track = extension_fields.get("audio_track")
        headers = {"st-audio-track": str(track["index"])} if track else None
        return Response(content, headers=headers, media_type=MEDIA_TYPES.get(response_format, "text/plain"))
    usage = {"type": "duration", "seconds": math.ceil(duration_s)}
    document = {"text": transcript.text, "usage": usage} | extension_fields
    if response_format == "json":
        return JSONResponse(document | {"languages": list_languages(transcript.segments)})
    sentences = list(enumerate(_split_sentences(transcript)))
    source_counts = Counter(segment.source for segment in transcript.segments)
    lang = (
        transcript.lang
        if transcript.lang != ORIGINAL
        else max(source_counts, key=source_counts.__getitem__, default="und")
    )
    task = "transcribe" if transcript.lang == ORIGINAL else "translate"
    details: dict[str, Any] = {"task": task, "duration": round(duration_s, 3)}
    if response_format == "diarized_json":  # there is no diarization
        constant_fields = {"type": "transcript.text.segment", "speaker": "unknown"}
        details["segments"] = [
            constant_fields | _describe_span(sentence) | {"id": f"seg_{index}"}
            for index, sentence in sentences
        ]
        return JSONResponse(document | details)
    details["language"] = get_language_name(lang).lower()
    if "segment" in granularities:
        details["segments"] = [
            {"id": index} | _describe_span(sentence) | _compute_scores(sentence)
            for index, sentence in sentences
        ]
    if "word" in granularities:
        words = (word for segment in transcript.segments for word in segment.words)
        details["words"] = [
            {"word": word.text.strip(), "start": word.start_s, "end": word.end_s} for word in words
        ]
    return JSONResponse(document | details)


def list_languages(segments: Iterable[Segment]) -> list[dict[str, str]]:
    """Return the spoken languages in order of appearance."""
    return [{"code": code} for code in dict.fromkeys(segment.source for segment in segments)]


def encode_server_event(event_type: str, **fields: Any) -> str:
    return f"data: {json.dumps({'type': event_type, **fields})}\n\n"


def _split_sentences(transcript: Transcript) -> Iterator[Segment]:
    """Yield a segment for each sentence. Clients show each as a subtitle, and st's are too long for that."""
    for segment in transcript.segments:
        lang, start = segment.source if segment.lang == ORIGINAL else segment.lang, 0
        for end in (*find_sentence_ends([word.text for word in segment.words], lang), len(segment.words)):
            yield Segment.from_words(segment.lang, segment.segment, segment.source, segment.words[start:end])
            start = end


def _describe_span(sentence: Segment) -> dict[str, Any]:
    return {
        "start": sentence.start_s,
        "end": sentence.end_s,
        "text": "".join(word.text for word in sentence.words),
    }


def _compute_scores(sentence: Segment) -> dict[str, Any]:
    """Return OpenAI's quality fields for `sentence`.

    The constant ones are there because clients require them: st neither samples nor reports non-speech.
    """
    text = sentence.text.encode()
    return {
        "avg_logprob": round(fmean(math.log(max(word.confidence, 1e-3)) for word in sentence.words), 3),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 3),
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
