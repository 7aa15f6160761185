"""Mixes any number of channels down to one."""

from collections.abc import Sequence

import numpy as np

from st.audio.samples import Samples

# The ITU-R BS.775 gains, halved for mono. Every other channel gets the gain of a surround channel, LFE
# included, as a multitrack recorder's microphones are stored under the labels of a surround layout.
_CHANNEL_GAINS = {"FC": 0.707, "FL": 0.5, "FR": 0.5}
_OTHER_GAIN = 0.354
_MIN_CANCELLATION = 4  # the energy of the difference over that of the sum, for an inverted channel


def downmix(channels: np.ndarray, channel_names: Sequence[str] = ()) -> Samples:
    """Mix `channels`, [channels, samples]. A channel that would cancel the others is inverted."""
    if not np.isfinite(channels).all():
        channels = np.nan_to_num(channels, posinf=1, neginf=-1)
    if len(channels) == 1:
        return channels[0]
    is_stereo = len(channels) == 2
    gains = [0.5, 0.5] if is_stereo else [_CHANNEL_GAINS.get(name, _OTHER_GAIN) for name in channel_names]
    mix = gains[0] * channels[0]
    for gain, channel in zip(gains[1:], channels[1:], strict=True):
        total, difference = mix + gain * channel, mix - gain * channel
        is_inverted = np.square(difference).sum() > _MIN_CANCELLATION * np.square(total).sum()
        mix = difference if is_inverted else total
    return mix if is_stereo else mix / max(1.0, float(np.abs(mix).max(initial=0)))
