"""Measures the latency and intelligibility of live speech output, and the speed of dubbing a file."""

import asyncio
import io
import time
import wave
from argparse import Namespace
from bisect import bisect_left
from itertools import accumulate

import numpy as np

import st
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.talks import Talk, compute_wer, find_talks
from st.tts.dubbing import write_dub
from streaming.client import stream
from streaming.sources import play_file

MODEL = "small"


def count_alphanumerics(text: str) -> int:
    return sum(map(str.isalnum, text))


async def receive_events(talk: Talk, url: str) -> list[tuple[float, st.Text | st.Spoken]]:
    """Play `talk` to `url` in real time, and return each text and speech event with its monotonic time."""
    events = stream(play_file(talk.audio_path), "en", talk.language, url=url, speak="en")
    return [(time.monotonic(), event) async for event in events if isinstance(event, st.Text | st.Spoken)]


def transcribe_wav(system: st.System, wav_file: io.BytesIO) -> str:
    wav_file.seek(0)
    return system.translate(st.Recording("speech.wav", wav_file), "en", "en").text


def measure_live_speech(system: st.System, talk: Talk) -> None:
    """Print the delays from a phrase's commit to its audio and to its playback, and the speech's WER."""
    with run_server(
        [get_script_path("st"), "serve", "--model", MODEL, "--device", "cpu", "--max-streams", "1"],
        ST_PROTOCOL,
    ) as (url, _):
        events = asyncio.run(receive_events(talk, url))
    texts, phrases = ([pair for pair in events if isinstance(pair[1], kind)] for kind in (st.Text, st.Spoken))
    committed_counts = list(accumulate(count_alphanumerics(text.committed) for _, text in texts))
    committed_s = [
        texts[bisect_left(committed_counts, n)][0]
        for n in accumulate(count_alphanumerics(p.text) for _, p in phrases)
    ]
    delays_s = np.array([arrival_s for arrival_s, _ in phrases]) - committed_s

    playback_starts_s, busy_until_s, wav_file = [], 0.0, io.BytesIO()
    with wave.open(wav_file, "wb") as writer:
        writer.setparams((1, 2, phrases[0][1].sample_rate, 0, "NONE", ""))
        for arrival_s, phrase in phrases:
            playback_starts_s.append(max(arrival_s, busy_until_s))
            busy_until_s = playback_starts_s[-1] + phrase.duration_s
            writer.writeframes(phrase.audio)
    waits_s = (
        f"{quarter.mean():.1f}" for quarter in np.array_split(np.array(playback_starts_s) - committed_s, 4)
    )
    captions = "".join(text.committed for _, text in texts)
    print_header(
        "Phrases",
        "Commit to audio: median",
        "95th percentile",
        "Worst",
        "Commit to playing, by quarter",
        "WER, heard again",
    )
    times = (f"{seconds:.2f} s" for seconds in np.percentile(delays_s, [50, 95, 100]))
    print_row(
        len(phrases),
        *times,
        f"{', '.join(waits_s)} s",
        f"{compute_wer([captions], [transcribe_wav(system, wav_file)]):.1f}",
    )


def measure_dubbing(system: st.System, talk: Talk) -> None:
    """Print the speed of dubbing `talk`, how far the dub overruns the recording, and its WER."""
    transcript = system.translate(talk.audio_path, "en", talk.language)
    duration_s = st.Recording(talk.audio_path).duration_s
    voice, wav_file, start_s = st.Voices().get("en"), io.BytesIO(), time.perf_counter()
    write_dub(transcript, voice, wav_file, duration_s)
    speed = duration_s / (time.perf_counter() - start_s)
    overrun_s = wav_file.tell() / 2 / voice.sample_rate - duration_s
    print_header("Dubbing, times real time", "Past the recording's end", "WER, heard again")
    print_row(
        f"{speed:.0f}x",
        f"{overrun_s:.1f} s",
        f"{compute_wer([transcript.text], [transcribe_wav(system, wav_file)]):.1f}",
    )


def run_benchmark(options: Namespace) -> None:
    (talk,), system = find_talks(options.talks, "de-1"), st.load(model=MODEL, device="cpu")
    measure_live_speech(system, talk)
    print()
    measure_dubbing(system, talk)
