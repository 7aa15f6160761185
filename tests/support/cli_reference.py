"""Writes docs/cli.md from the declared options of the commands. `make docs` runs it."""

from st.cli.main import create_parser
from st.cli.options import add_system_options
from st.cli.parser import CommandParser
from tests.support.paths import ROOT

PAGE = ROOT / "docs/cli.md"
INTRODUCTION = """# Commands

`st COMMAND --help` prints the same, and `st --version` the version.
`make docs` writes this page from the parsers.

Results go to standard output, and progress and errors to standard error.
The exit status is 0 on success, 1 after an error, 2 for a wrong command line and 130 after Ctrl-C."""


def format_reference():
    commands = create_parser().specs
    add_system_options(system_parser := CommandParser(), live=False)
    system_rows = _format_option_rows(system_parser.spec)
    shared_rows = {
        "the options of [`st evaluate`](#st-evaluate)": _format_option_rows(commands["evaluate"]),
        "the [system options](#system-options)": system_rows,
    }
    contents = [
        _format_row(f"[`st {name}`](#st-{name})", spec.description) for name, spec in commands.items()
    ]
    paragraphs = [INTRODUCTION, _format_table("Command", "Purpose", contents)]
    for name, command in commands.items():
        paragraphs += _format_section(name, command, shared_rows)
    paragraphs += ["## System options", "[Systems](systems.md#settings) explains each."]
    return "\n\n".join([*paragraphs, _format_table("Option", "Meaning", system_rows)]) + "\n"


def _format_section(name, command, shared_rows):
    """Return a command's paragraphs. If it has nearly all of some `shared_rows`, it links to them instead."""
    required = [_format_usage(option) for option in command.options if option.is_required or not option.flag]
    rows, usage = _format_option_rows(command), f"`{' '.join(['st', name, *required])}`"
    for link, linked_rows in shared_rows.items():
        if f"(#st-{name})" not in link and len(set(linked_rows) - set(rows)) <= 1:
            rows, usage = [row for row in rows if row not in linked_rows], f"{usage}, with {link}"
    tables = [_format_table("Option", "Meaning", rows)] if rows else []
    return [f"## st {name}", usage, *(f"{note}." for note in command.notes), *tables]


def _format_option_rows(command):
    return [
        _format_row(f"`{_format_usage(option)}`", option.help) for option in command.options if option.help
    ]


def _format_usage(option):
    value = "|".join(option.choices) if option.choices else option.metavar or option.field.upper()
    value = {0: "", "?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(option.nargs, value)
    return f"{option.flag or ''} {value}".strip()


def _format_row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _format_table(left_heading, right_heading, rows):
    return "\n".join([_format_row(left_heading, right_heading), "|---|---|", *rows])


if __name__ == "__main__":
    PAGE.write_text(format_reference(), "utf-8")
