"""Loads a vocoder in the command's own process, which synthesizes the speech from its workers' units."""

from st.batch.model_settings import find_setting_checkpoint
from st.pipeline.config import SystemConfig
from st.tts.voice import Voice


def load_vocoder(config: SystemConfig) -> Voice:
    """Load `config.vocoder`, which a worker must already have validated against the model."""
    from st.tts.vocoder import Vocoder

    assert config.vocoder
    return Vocoder(find_setting_checkpoint("vocoder", config.vocoder))
