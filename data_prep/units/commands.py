"""The commands for speech units. Each imports its implementation late, to keep `st --help` fast."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from data_prep.synthetic.commands import add_data_and_output_arguments
from data_prep.units.config import ClusteringConfig, ResynthesisConfig, UnitExtractionConfig
from st.cli.options import CommandHandler, fill_config
from st.errors import ConfigError
from st.utils.extras import require_extra

_CLUSTERING_HELP = {"layer": "encoder layer to cluster", "size": "number of units", "seed": "for k-means"}


def define_units_command(parser: ArgumentParser) -> CommandHandler:
    """Turn one language's speech into discrete units, by k-means over a self-supervised encoder."""
    add_data_and_output_arguments(parser)
    add_argument = parser.add_argument
    add_argument("--target", required=True, metavar="LANG", help="the language of that speech")
    add_argument("--encoder", metavar="MODEL", help="HuBERT, wav2vec 2.0 or WavLM: a hub name or directory")
    for name, help_text in _CLUSTERING_HELP.items():
        add_argument(
            f"--{name}",
            type=int,
            metavar="N",
            help=f"{help_text} (default: {getattr(ClusteringConfig, name)})",
        )
    add_argument("--codebook", type=Path, metavar="DIR", help="use the units of this earlier --output")
    add_argument("--device", choices=("cpu", "cuda"), type=str.lower, help="default: cuda if available")
    parser.set_defaults(check=_build_extraction_config)

    def run_command(options: Namespace) -> int:
        config = _build_extraction_config(options)
        require_extra("units")
        from data_prep.units.extraction import extract_units

        extract_units(config)
        return 0

    return run_command


def define_vocode_command(parser: ArgumentParser) -> CommandHandler:
    """Resynthesize speech from a manifest's units, to listen to a vocoder or to score it."""
    parser.add_argument("data", type=Path, metavar="MANIFEST", help="from `st units`")
    parser.add_argument("--vocoder", required=True, metavar="DIR", help="from `st train --task vocoder`")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets one WAV file per row")

    def run_command(options: Namespace) -> int:
        from data_prep.units.resynthesis import resynthesize_speech

        resynthesize_speech(fill_config(ResynthesisConfig, options))
        return 0

    return run_command


def _build_extraction_config(options: Namespace) -> UnitExtractionConfig:
    """Build the config of `st units`. Raise ConfigError if --codebook comes with a clustering option."""
    for name in _CLUSTERING_HELP:
        if options.codebook and getattr(options, name) is not None:
            raise ConfigError(f"--codebook has its own settings: drop --{name}.")
    codebook = options.codebook or fill_config(ClusteringConfig, options)
    return fill_config(UnitExtractionConfig, options, codebook=codebook)
