"""Cheap speaker diversity from espeak-ng's voice variants, each at a random speed and pitch."""

import io
import re
import shutil
import subprocess
from collections.abc import Sequence
from random import Random

import soundfile

from st.errors import Setting, VoiceError, describe_unknown_name
from st.events import Spoken
from st.manifest import Row

_DEFAULT_VARIANTS = ("m1", "m2", "m3", "m4", "m6", "m7", "f1", "f2", "f3", "f4")
_WORDS_PER_MINUTE = 175


def check_variants(variants: Sequence[str]) -> None:
    """Raise `VoiceError` for an unknown variant, for which espeak-ng would silently use its default voice."""
    known = re.findall(r"!v/(\S+)", _run_espeak(["--voices=variant"]).decode()) if variants else []
    if unknown := [name for name in variants if name not in known]:
        raise VoiceError(describe_unknown_name("espeak-ng variant", unknown[0], known))


def synthesize_transcript(row: Row, variants: Sequence[str], rng: Random) -> tuple[str, Spoken]:
    """Return a speaker name and the speech for the transcript of `row`, in a random one of `variants`.

    The audio is empty if it would be silent. Raises `VoiceError` if espeak-ng lacks the language.
    """
    voice = f"{row.source}+{rng.choice(variants or _DEFAULT_VARIANTS)}"
    speed, pitch = round(_WORDS_PER_MINUTE * rng.uniform(0.85, 1.15)), rng.randint(35, 65)
    text = row.transcript.replace("[", " ")  # espeak-ng parses [[…]] as phonemes
    wav = _run_espeak(["-v", voice, "-s", str(speed), "-p", str(pitch), "-z", "--stdin", "--stdout"], text)
    if not wav:
        raise VoiceError(
            t"espeak-ng cannot speak {row.source}: give {Setting('voices')} a Piper voice for it."
        )
    samples, sample_rate = soundfile.read(io.BytesIO(wav), dtype="int16")
    return f"espeak-{voice}", Spoken(
        row.source, text, sample_rate, samples.tobytes() if samples.any() else b""
    )


def _run_espeak(arguments: Sequence[str], text: str = "") -> bytes:
    """Run espeak-ng with `text` on standard input. Return its output, which is empty if it failed."""
    if not shutil.which("espeak-ng"):
        raise VoiceError(
            t"There is no espeak-ng: install it (`apt install espeak-ng`), or give {Setting('voices')}."
        )
    process = subprocess.run(["espeak-ng", *arguments], input=text.encode(), capture_output=True)
    return b"" if process.returncode else process.stdout
