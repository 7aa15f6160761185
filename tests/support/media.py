"""Builds files with several audio tracks, any channel layout or corrupt bytes."""

import av
import numpy as np

from tests.support.recordings import RATE


def make_tone(duration_s, frequency_hz=440):
    return (0.5 * np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * RATE) / RATE)).astype(np.float32)


def get_peak_frequency_hz(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples))


def write_tracks(path, tracks, codec="flac", layout="mono", start_s=0, rate=RATE, options=None):
    """`tracks` has (samples, language tag or None) pairs. The first track is the default one."""
    with av.open(str(path), "w", options=options) as container:
        streams = [container.add_stream(codec, rate=rate, layout=layout) for _ in tracks]
        streams[0].disposition = av.stream.Disposition.default
        for stream, (_, language) in zip(streams, tracks, strict=True):
            stream.metadata.update({"language": language} if language else {})
        for stream, (samples, _) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.atleast_2d(samples).astype(np.float32), "fltp", layout)
            frame.sample_rate, frame.pts = RATE, round(start_s * RATE)
            container.mux(stream.encode(frame) + stream.encode(None))
    return path


def concatenate_files(path, *parts):
    path.write_bytes(b"".join(part if isinstance(part, bytes) else part.read_bytes() for part in parts))
    return path


def zero_bytes(path, start_fraction, end_fraction):
    """Overwrite the bytes of `path` between two fractions of its size with zeros."""
    content = path.read_bytes()
    start, end = round(start_fraction * len(content)), round(end_fraction * len(content))
    return concatenate_files(path, content[:start], bytes(end - start), content[end:])
