"""Only a `package.module:Class` that the user typed may be imported."""

import pytest

from st.cli.main import create_parser
from st.cli.plugins import allow_typed_plugins, mark_recipe_stages
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE, get_allowed_imports

PARSER = create_parser()


@pytest.fixture(autouse=True)
def no_allowed_imports(monkeypatch):
    monkeypatch.delenv(ALLOWED_IMPORTS_VARIABLE, raising=False)


def list_allowed_imports(command_line):
    with allow_typed_plugins(PARSER.parse_args(command_line.split())):
        return sorted(get_allowed_imports())


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("serve --policy a.b:Policy --model=a:Model", ["a.b:Policy", "a:Model"]),
        ("translate a.wav --target fr --mt de-fr=a:One --mt a:Two", ["a:One", "a:Two"]),
        ("compare --policy wait-k,a:One --policy a:Two", ["a:One", "a:Two"]),
        ("prepare corpus --output out --layout a:Reader", ["a:Reader"]),
        ("run r.yaml policies=wait-k,a:One translate.mt=de-fr=a:Two", ["a:One", "a:Two"]),
        ("translate os:system --target en --output a:Name", []),
        ("serve --token user:secret --mt http://localhost/v1?key=user:secret", []),
    ],
)
def test_typed_references_are_allowed_for_the_duration_of_the_command(command_line, expected):
    assert list_allowed_imports(command_line) == expected
    assert get_allowed_imports() == []


def test_recipe_stage_keeps_only_the_references_of_st_run():
    with allow_typed_plugins(PARSER.parse_args(["run", "r.yaml", "model=typed:Model"])), mark_recipe_stages():
        assert list_allowed_imports("serve --model typed:Model --policy recipe:Policy") == ["typed:Model"]
