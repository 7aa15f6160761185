"""Print Markdown tables that compare st with its peers. Progress is logged to standard error."""

import logging
import signal
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from benchmarks.machine import describe_hardware, describe_versions
from benchmarks.options import add_options

INPUT_DIRECTORIES = {
    "talks": "talks, laid out as benchmarks/talks.py describes",
    "texts": "text.en, text.de and text.fr, with the same sentence on the same line",
    "mboshi": "the Mboshi-French corpus's full_corpus_newsplit",
    "trained": "a model from egs/mboshi, or the results of egs/announcements",
}


@dataclass(frozen=True)
class Benchmark:
    """One table. `module` defines `run_benchmark(options)`, and is imported only if the table is selected."""

    module: str
    directories: tuple[str, ...] = ()  # the keys of INPUT_DIRECTORIES that it requires
    is_default: bool = True  # whether it runs if no table is named


BENCHMARKS = {
    "files": Benchmark("benchmarks.files", ("talks",)),
    "recognizers": Benchmark("benchmarks.recognizers", ("talks",), is_default=False),
    "text": Benchmark("benchmarks.text", ("texts",)),
    "live": Benchmark("benchmarks.live.table", ("talks",)),
    "plot": Benchmark("benchmarks.live.plot"),
    "process": Benchmark("benchmarks.process", ("talks",)),
    "cascade": Benchmark("benchmarks.cascade", ("talks",)),
    "ablation": Benchmark("benchmarks.ablation", ("talks",)),
    "tail": Benchmark("benchmarks.tail", ("talks",)),
    "fan-out": Benchmark("benchmarks.fan_out", ("talks",)),
    "long-room": Benchmark("benchmarks.long_room"),
    "speech": Benchmark("benchmarks.speech", ("talks",)),
    "glossary": Benchmark("benchmarks.glossary", ("talks", "texts")),
    "omissions": Benchmark("benchmarks.omissions", ("texts",), is_default=False),
    "evaluation": Benchmark("benchmarks.evaluation", ("talks", "texts")),
    "soak": Benchmark("benchmarks.live.soak", ("talks",), is_default=False),
    "neighbours": Benchmark("benchmarks.live.noisy_neighbor", ("talks",)),
    "meeting-audio": Benchmark("benchmarks.meeting_audio", ("talks",)),
    "prepare": Benchmark("benchmarks.prepare", ("mboshi", "texts"), is_default=False),
    "conformer": Benchmark("benchmarks.training.conformer", ("mboshi",), is_default=False),
    "fine-tuning": Benchmark("benchmarks.training.whisper", ("mboshi",), is_default=False),
    "served": Benchmark("benchmarks.training.served", ("mboshi", "trained"), is_default=False),
    "speech-to-speech": Benchmark("benchmarks.speech_to_speech", ("trained", "texts"), is_default=False),
    "gpu": Benchmark("benchmarks.gpu.table", is_default=False),
}


def parse_options() -> Namespace:
    """Parse the command line. Exit if a table is unknown or one of its input directories is missing."""
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    defaults = [name for name, benchmark in BENCHMARKS.items() if benchmark.is_default]
    parser.add_argument("tables", nargs="*", default=defaults, metavar="TABLE", help=", ".join(BENCHMARKS))
    for option_name, description in INPUT_DIRECTORIES.items():
        parser.add_argument(f"--{option_name}", type=Path, metavar="DIR", help=description)
    add_options(parser)
    options = parser.parse_args()
    for name in options.tables:
        if name not in BENCHMARKS:
            parser.error(f"there is no table {name}: choose from {', '.join(BENCHMARKS)}")
        for option_name in BENCHMARKS[name].directories:
            if not (path := getattr(options, option_name)):
                parser.error(
                    f"{name} needs --{option_name} DIR ({option_name.upper()}= for make): "
                    f"{INPUT_DIRECTORIES[option_name]}"
                )
            if not path.is_dir():
                parser.error(f"--{option_name}: {path} is not a directory")
    return options


def main() -> None:
    options = parse_options()
    log = logging.getLogger("benchmarks")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    print(f"{describe_hardware()}. {describe_versions('st-toolkit', 'onnxruntime', 'torch')}.")
    for name in options.tables:
        print(f"\n## {name.capitalize()}\n", flush=True)
        import_module(BENCHMARKS[name].module).run_benchmark(options)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a running server is stopped too
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
