"""Renders the report, a single web page that needs no other file and no network."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from st.evaluation.comparison import Comparison
from st.evaluation.data.test_set import UNKNOWN_SOURCE
from st.evaluation.report.charts import build_lag_charts, build_length_charts
from st.evaluation.report.examples import build_examples
from st.evaluation.report.notes import generate_notes
from st.evaluation.report.tables import build_full_table, build_summary_tables
from st.languages import get_language_name


def format_html(comparison: Comparison) -> str:
    """Return the content of report.html."""
    entries, test_set = comparison.entries, comparison.test_set
    # Each curve is represented by its median latency, and each system by its offline run if it has one.
    timeline_entries = [curve[(len(curve) - 1) // 2] for curve in comparison.curves.values()]
    text_entries = [entry for entry in entries if not entry.is_live]
    offline_systems = {entry.result.run.system for entry in text_entries}
    text_entries += [entry for entry in timeline_entries if entry.result.run.system not in offline_systems]
    langs = [lang for lang in dict.fromkeys([test_set.source, test_set.target]) if lang != UNKNOWN_SOURCE]
    environment = Environment(
        loader=PackageLoader("st.evaluation.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("report.html").render(
        source=test_set.source,
        target=test_set.target,
        title=" → ".join(map(get_language_name, langs)),
        tables=build_summary_tables(comparison),
        notes=generate_notes(comparison),
        lag_charts=build_lag_charts(comparison),
        length_charts=build_length_charts(comparison, text_entries),
        examples=build_examples(comparison, text_entries, timeline_entries),
        has_several_systems=sum(not entry.result.run.is_oracle for entry in text_entries) > 1,
        full_table=build_full_table(comparison),
        provenance_by_run={
            entry.name: json.dumps(entry.result.run.provenance, indent=1, ensure_ascii=False)
            for entry in entries
        },
    )
