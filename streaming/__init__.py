"""The live server, its protocols and its clients."""

from pathlib import Path

SAMPLE_PATH = Path(__file__).with_name("sample.opus")  # German speech, for the demo and the capacity test
