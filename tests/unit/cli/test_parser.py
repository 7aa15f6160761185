"""Commands declare their options publicly, and fill typed configs from them."""

from argparse import SUPPRESS, Namespace
from dataclasses import dataclass

import pytest

from st.cli.main import create_parser
from st.cli.options import fill_config
from st.cli.parser import RootParser
from st.errors import ConfigError
from st.recipes.arguments import format_arguments

COMMANDS = create_parser().commands


def define_sample_command(parser):
    """Do nothing."""
    parser.add_argument("input_files", nargs="+")
    group = parser.add_argument_group("tuning", "a note")
    group.add_argument("-t", "--tag", dest="tags", action="append", help="50%% of %(dest)s")
    group.add_mutually_exclusive_group().add_argument("--dry-run", action="store_true", help=SUPPRESS)
    parser.add_mutually_exclusive_group().add_argument("--level", type=int)
    return lambda options: 0


def test_plain_argparse_command_is_a_recipe_stage():
    parser = RootParser({"sample": define_sample_command})
    spec = parser.specs["sample"]
    assert (spec.description, spec.notes) == ("Do nothing.", ("a note",))
    assert [(option.key, option.help) for option in spec.options] == [
        ("input-files", None),
        ("tag", "50% of tags"),
        ("dry-run", None),
        ("level", None),
    ]
    stage = {"input_files": ["a", "b"], "tag": ["x", "y"], "dry_run": "true", "level": "2"}
    options = parser.parse_args(["sample", *format_arguments(stage, spec)])
    assert (options.input_files, options.tags, options.dry_run, options.level) == (
        ["a", "b"],
        ["x", "y"],
        True,
        2,
    )


def test_positional_arguments_may_surround_options():
    options = COMMANDS["translate"].parse_args(["a.wav", "--target", "en", "b.wav"])
    assert list(map(str, options.files)) == ["a.wav", "b.wav"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_single_valued_option_refuses_a_second_value(name):
    for option in COMMANDS[name].spec.options:
        if option.flag and not option.is_switch and not option.is_repeatable:
            flag, values = option.flag, list(option.choices or ("1", "2"))[:2]
            with pytest.raises(ConfigError, match=f"{flag} takes one value"):
                COMMANDS[name].parse_args([f"{flag}={value}" for value in values])


def test_same_value_may_be_repeated_and_parser_may_be_reused():
    for beam in (2, 3):
        options = COMMANDS["translate"].parse_args(
            ["a.wav", "--target=en", f"--beam={beam}", f"--beam={beam}"]
        )
        assert options.beam == beam


def test_config_keeps_its_defaults_for_options_that_were_not_given():
    @dataclass(frozen=True)
    class Config:
        targets: tuple[str, ...]
        seed: int = 1
        beam: int = 4
        name: str = ""

    options = Namespace(targets=["de"], seed=0, beam=None, name="parsed", unrelated=True)
    assert fill_config(Config, options, name="explicit") == Config(("de",), 0, 4, "explicit")
