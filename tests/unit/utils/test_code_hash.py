import importlib

import pytest

from st.utils.code_hash import hash_code

SOURCES = {
    "__init__.py": "VERSION = 1\n",
    "stage.py": '''"""A stage."""
from . import relative
from sample_plugin.sub.absolute import VALUE
REGISTRY = {"lazy": "sample_plugin.lazy:Lazy"}

def run_stage(name):
    """Run it."""
    import sample_plugin.local  # a comment
    return __import__(f"sample_plugin.families.{name}")

raise SystemExit("Hashing must not execute the module.")
''',
    "relative.py": "import sample_plugin.stage, sample_plugin.indirect\n",
    "indirect.py": "",
    "sub/__init__.py": "",
    "sub/absolute.py": "VALUE = 1\n",
    "lazy.py": "",
    "local.py": "",
    "families/first.py": "",
    "unused.py": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    directory = tmp_path / "sample_plugin"
    for name, source in SOURCES.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "cache"))
    return directory


def compute_hash(name="sample_plugin.stage"):
    hash_code.cache_clear()
    importlib.invalidate_caches()
    return hash_code(name)


def test_comments_docstrings_and_formatting_do_not_change_the_hash(package):
    before = compute_hash()
    source = SOURCES["stage.py"].replace("a comment", "another").replace('"""A stage."""', "\n\n")
    (package / "stage.py").write_text(source.replace("Run it.", "Import `name`.").replace('"lazy"', "'lazy'"))
    (package / "indirect.py").write_text('"""Now documented."""')
    assert compute_hash() == before


@pytest.mark.parametrize("name", SOURCES)
def test_only_reachable_code_changes_the_hash(name, package):
    before = compute_hash()
    (package / name).write_text(SOURCES[name] + "THRESHOLD = 0.5\n")
    assert (compute_hash() == before) == (name == "unused.py")


def test_package_covers_all_its_modules(package):
    before = compute_hash("sample_plugin")
    (package / "unused.py").write_text("THRESHOLD = 0.5\n")
    assert compute_hash("sample_plugin") != before


@pytest.mark.parametrize("name", ["sample_plugin.moved", "no_such_package.stage"])
def test_missing_module_is_an_error(name, package):
    with pytest.raises(ModuleNotFoundError):
        compute_hash(name)


def test_unchanged_sources_are_not_parsed_again(package, monkeypatch):
    before = compute_hash()
    monkeypatch.setattr("st.utils.code_hash._summarize_source", None)
    assert compute_hash() == before


def test_unwritable_cache_gives_the_same_hash(package, monkeypatch):
    before = compute_hash()
    monkeypatch.setenv("ST_CACHE", str(package / "stage.py/cache"))
    assert compute_hash() == before
