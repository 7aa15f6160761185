"""`st combine`, which fills a `CombinationConfig` from its options."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from st.cli.options import CommandHandler, fill_config
from st.training.config import CombinationConfig

_HELP_BY_ROLE = {
    "model": "a speech model; several make an ensemble",
    "mt": "a translator, which makes the system a cascade; several make an ensemble",
    "restorer": "a model that restores case and punctuation for the translator",
    "vocoder": "a vocoder for the speech model's units",
}


def define_combine_command(parser: ArgumentParser) -> CommandHandler:
    """Combine models into a cascade or an ensemble, in a directory that --system takes."""
    for role, help_text in _HELP_BY_ROLE.items():
        parser.add_argument(f"--{role}", action="append", default=[], metavar="DIR", help=help_text)
    parser.add_argument(
        "--beam",
        type=int,
        default=CombinationConfig.beam,
        metavar="WIDTH",
        help=f"the system's beam size (default: {CombinationConfig.beam})",
    )
    parser.add_argument(
        "--ctc-weight",
        type=float,
        metavar="SHARE",
        help="weight of CTC in the search, if the model has CTC (default: 0.3)",
    )
    parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="directory for a copy of each model"
    )

    def run_command(options: Namespace) -> int:
        from st.training.combination import combine_models

        combine_models(fill_config(CombinationConfig, options))
        return 0

    return run_command
