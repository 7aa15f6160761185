"""The registry of text metrics."""

from st.evaluation.metrics.base import TextMetric
from st.evaluation.metrics.comet import Comet
from st.evaluation.metrics.error_rates import CharacterErrorRate, WordErrorRate
from st.evaluation.metrics.sacrebleu_metrics import Bleu, Chrf, Ter
from st.utils.plugins import load_subclass
from st.utils.registry import Registry

METRICS = Registry[type[TextMetric]](
    "metric",
    "st.metrics",
    {
        "bleu": Bleu,
        "chrf": Chrf,
        "ter": Ter,
        "comet": Comet,
        "wer": WordErrorRate,
        "cer": CharacterErrorRate,
    },
)
DEFAULT_METRICS = ("bleu", "chrf", "ter", "wer", "cer")  # the others are computed on request


def load_metric_class(name: str) -> type[TextMetric]:
    """Return the class of the metric `name`. Raise `ConfigError` if it is no concrete `TextMetric`."""
    return load_subclass(METRICS, name, TextMetric)  # type: ignore[type-abstract]
