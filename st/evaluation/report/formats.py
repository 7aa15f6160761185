"""Formats a comparison for a terminal, and as JSON, Markdown and LaTeX."""

import json
import re
from collections.abc import Callable
from textwrap import wrap

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as TerminalTable
from rich.text import Text

from st.evaluation.comparison import Comparison
from st.evaluation.report.notes import generate_notes
from st.evaluation.report.tables import Cell, Table, build_summary_tables

_HEADING_WIDTH = 11
_LATEX_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar\allowbreak{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "→": r"$\to$",
}


def format_terminal(comparison: Comparison) -> str:
    """Return the tables and notes, in the width and styles that standard output supports."""
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 1000
    with console.capture() as capture:
        for table in build_summary_tables(comparison):
            console.print(Text(table.title, "bold"), _build_terminal_table(table), "")
        console.print(Text("\n".join(generate_notes(comparison)), "dim"), soft_wrap=True)
    return capture.get()


def format_json(comparison: Comparison) -> str:
    return json.dumps(comparison.to_dict(), ensure_ascii=False, indent=1) + "\n"


def format_markdown(comparison: Comparison) -> str:
    notes = "".join(f"- {_escape_markdown(note)}\n" for note in generate_notes(comparison))
    return "\n".join([*map(_format_markdown_table, build_summary_tables(comparison)), notes])


def format_latex(comparison: Comparison) -> str:
    """Return the tables, with the notes in their captions. They need the booktabs package."""
    notes = list(generate_notes(comparison))
    return "\n".join(_format_latex_table(table, notes) for table in build_summary_tables(comparison))


FORMATTERS: dict[str, Callable[[Comparison], str]] = {
    "table": format_terminal,
    "json": format_json,
    "markdown": format_markdown,
    "latex": format_latex,
}


def _build_terminal_table(table: Table) -> TerminalTable:
    columns = [
        Column(
            "\n".join(f" {line}" for line in wrap(heading, _HEADING_WIDTH)),
            justify="right" if index else "left",
            overflow="fold",
        )
        for index, heading in enumerate(table.headings)
    ]
    terminal_table = TerminalTable(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=0, pad_edge=False)
    for row in table.rows:
        terminal_table.add_row(*map(_format_terminal_cell, row))
    return terminal_table


def _format_terminal_cell(cell: Cell) -> Text:
    """Return the text of `cell`, padded so that the digits align whether or not it has an asterisk."""
    text = f" {cell.text}{'*' if cell.is_significant else ' '}"
    return Text(f"{text}±{cell.margin}" if cell.margin else text, "bold" if cell.is_best else "")


def _format_markdown_table(table: Table) -> str:
    rows = [list(map(_escape_markdown, table.headings)), ["---", *["---:"] * (len(table.headings) - 1)]]
    rows += [[_format_markup_cell(cell, _escape_markdown, "**{}**") for cell in row] for row in table.rows]
    return f"### {_escape_markdown(table.title)}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<&|~$]", r"\\\g<0>", " ".join(text.split()))


def _format_latex_table(table: Table, notes: list[str]) -> str:
    rows = [
        " & ".join(_format_markup_cell(cell, _escape_latex, r"\textbf{{{}}}") for cell in row)
        for row in table.rows
    ]
    lines = [
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
        r"\toprule",
        " & ".join(map(_format_latex_heading, table.headings)) + r" \\",
        r"\midrule",
        *(rf"{row} \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{_escape_latex(' '.join([f'{table.title}.', *notes]))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _format_latex_heading(heading: str) -> str:
    return r"\shortstack[r]{" + r"\\".join(map(_escape_latex, wrap(heading, _HEADING_WIDTH))) + "}"


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_ESCAPES))


def _format_markup_cell(cell: Cell, escape: Callable[[str], str], bold_template: str) -> str:
    """Return `cell` in a markup language: bold if it is best, with an asterisk if it is significant."""
    text = bold_template.format(escape(cell.text)) if cell.is_best else escape(cell.text)
    text += escape("*") if cell.is_significant else ""
    return f"{text} {escape('±')}{cell.margin}" if cell.margin else text
