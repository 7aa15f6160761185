from pathlib import Path

import pytest

from st.cli.main import create_parser
from st.errors import ConfigError
from st.recipes.reader import read_recipe

RECIPE = """
settings: {data: '???', lang: no, live: true, systems: [direct, "${output}/a"], mt: }
stages:
  - compare:
      data: ${data}
      target: ${lang}
      live: ${live}
      system: ${systems}
      mt: ${mt}
      output: ${output}/${lang}
"""


def read_stages(directory, *overrides, recipe=RECIPE):
    (directory / "recipe.yaml").write_text(recipe)
    return read_recipe(directory / "recipe.yaml", overrides, Path("out"), create_parser().specs)


def test_stage_becomes_a_command_line(tmp_path):
    assert read_stages(tmp_path, "data=a b") == [
        ["compare", "--target=no", "--live", "--system=direct", "--system=out/a", "--output=out/no", "a b"]
    ]


def test_repeated_references_override_keeps_every_file(tmp_path):
    (stage,) = read_stages(tmp_path, "data=", "compare.references=a.txt", "compare.references=b.txt")
    assert stage[-2:] == ["--references=a.txt", "--references=b.txt"]


def test_overrides_stay_text_and_may_be_lists(tmp_path):
    assert read_stages(tmp_path, "data=-a", "data=${b}", "lang=fr", "live=False", "systems=", "mt=x=1") == [
        ["compare", "--target=fr", "--mt=x=1", "--output=out/fr", "--", "-a", "${b}"]
    ]


@pytest.mark.parametrize(
    ("overrides", "replacement", "advice"),
    [
        ([], ("", ""), "needs a value for data"),
        (["data=a", "sytems=x"], ("", ""), "did you mean 'systems'"),
        (["a"], ("", ""), "KEY=VALUE"),
        (["data=a", "live=true", "live=false"], ("", ""), "live takes one value"),
        (["data=a"], ("live: $", "mt-model: a\n      mt_model: b\n      live: $"), "mt_model is given twice"),
        (["data=a", "live=maybe"], ("", ""), "live is true or false"),
        (["data=a"], ("target:", "targt:"), "did you mean 'target'"),
        (["data=a"], ("compare:", "compar:"), "did you mean 'compare'"),
        (["data=a"], ("${mt}", "${mtt}"), "did you mean 'mt'"),
        (["data=a"], ("stages:", "stage:"), "'stages' is missing"),
        (["data=a"], ("mt: }", "mt: [}"), "as YAML"),
        (["data=a", "lang="], ("", ""), "lang needs one value"),
        (["data=a", "compare.beam=1", "compare.beam=2"], ("", ""), "beam takes one value"),
    ],
)
def test_invalid_recipe_or_override_is_reported(overrides, replacement, advice, tmp_path):
    with pytest.raises(ConfigError, match=advice):
        read_stages(tmp_path, *overrides, recipe=RECIPE.replace(*replacement))
