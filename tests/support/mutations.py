"""Mutates a valid file for fuzzing: its bytes, its words, its lines, or its JSON or YAML structure."""

import gzip
import json
import re

import yaml

DEEP_NESTING = "[" * 20_000 + "]" * 20_000
YAML_ALIAS_BOMB = (
    "[&a0 [x, x], "
    + ", ".join(f"&a{level + 1} [{', '.join([f'*a{level}'] * 9)}]" for level in range(12))
    + "]"
)
NUMBERS = [
    *"0 1 2 -1 -0.0 0.5 3 1e-320 1e308 -1e308 1e999 NaN Infinity -Infinity".split(),
    *(str(10**power) for power in (5, 9, 19, 400)),
    "9" * 5000,
]
TEXTS = [
    "",
    " ",
    "\0",
    "\ud800",
    "\n",
    "..",
    "/",
    "~nobody/x",
    "--",
    "-x",
    "a/" * 3000,
    "x" * 300,
    "x" * 140_000,
]
TEXTS += [
    "de",
    "en",
    "fr",
    "xx",
    "und",
    "x-y",
    "en_" * 30 + "!",
    "train",
    "²",
    "٣",
    "好",
    "${x}",
    "${" * 3000,
]
STRUCTURES = ["null", "true", "[]", "{}", "[[]]", "[1, 2]", '["de"]', '{"de": {}}', DEEP_NESTING]
YAML_ONLY = [
    YAML_ALIAS_BOMB,
    "&a [*a]",
    "*a",
    "{[]: 1}",
    "!!int x",
    "!!binary =",
    "2001-13-45",
    r'"\UFFFFFFFF"',
    "1:" * 999,
]
MARKS = [
    *"\"'\\\t,;|:\r\n#<>{}[]&\ufeff\x85",
    "-->",
    "</s>",
    "</v>",
    "1:1:1",
    "1,000.5",
    "&#" + "9" * 5000 + ";",
]
MARKS += [piece * 20_000 for piece in ("-", "<v ", "<rt>", "1:11", " ", "(", "1.")]
STRUCTURED_SUFFIXES = (".json", ".jsonl", ".log", ".yaml")

_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d]+|\W")
_PLACEHOLDER = "PLACEHOLDER"


def mutate_file(name, content, rng):
    """Return `content`, the bytes of the file `name`, after one to three mutations chosen by `rng`."""
    if name.endswith(".gz") and rng.random() < 0.9:
        return gzip.compress(mutate_file(name[:-3], gzip.decompress(content), rng))
    mutators = [
        _mutate_bytes,
        _mutate_words,
        _mutate_words,
        _mutate_lines,
        *([_mutate_structure] * 6 if name.endswith(STRUCTURED_SUFFIXES) else []),
    ]
    for mutate in rng.choices(mutators, k=rng.choice([1, 1, 2, 3])):
        content = mutate(name, content, rng) if content else content
    return content


def _mutate_bytes(_, content, rng):
    start = rng.randrange(len(content))
    before, inside, after = content[:start], content[start : start + 8], content[start + 8 :]
    middles = [b"", inside * 2, rng.randbytes(len(inside)), rng.randbytes(1) + inside[1:]]
    recoded = content.decode(errors="replace").encode(rng.choice(["utf-16", "utf-16-be", "utf-32"]))
    return rng.choice([*(before + middle + after for middle in middles), before, recoded, recoded[:-1], b""])


def _mutate_words(_, content, rng):
    words = _WORD.findall(content[:100_000].decode(errors="surrogateescape"))
    number_indices = [index for index, word in enumerate(words) if word[0].isdigit()]
    if number_indices and rng.random() < 0.4:
        words[rng.choice(number_indices)] = rng.choice(NUMBERS)
    else:
        index, new = rng.randrange(len(words)), rng.choice(rng.choice([TEXTS, MARKS, words]))
        words[index] = rng.choice([new, new + words[index]])
    return "".join(words).encode(errors="surrogatepass")


def _mutate_lines(_, content, rng):
    lines = content.splitlines(keepends=True)
    index, other = rng.randrange(len(lines)), rng.choice(lines)
    lines[index : index + 1] = rng.choice([[], [other], [other, lines[index]], [b"\n", lines[index]]])
    return b"".join(lines)


def _mutate_structure(name, content, rng):
    """Delete or replace one value of a JSON or YAML document, or move it to another key."""
    is_yaml = name.endswith(".yaml")
    documents = content.splitlines() if name.endswith((".jsonl", ".log")) else [content]
    index = rng.randrange(len(documents))
    if (
        len(documents[index]) > 5000 or b"*a" in documents[index]
    ):  # an earlier mutation made it too costly to parse
        return content
    try:
        root = [yaml.safe_load(documents[index]) if is_yaml else json.loads(documents[index])]
        entries = list(_walk_entries(root))
        values = [json.dumps(container[key]) for container, key in entries]
    except Exception:
        return content
    container, key = rng.choice(entries)
    choices = [
        NUMBERS,
        NUMBERS,
        list(map(json.dumps, TEXTS)),
        STRUCTURES,
        values,
        *([YAML_ONLY] if is_yaml else []),
    ]
    if container is root or rng.random() < 0.8:
        container[key] = _PLACEHOLDER
    elif isinstance(value := container.pop(key), str | dict) and isinstance(container, dict):
        container[rng.choice(TEXTS)] = value
    serialized = json.dumps(root[0]).replace(f'"{_PLACEHOLDER}"', rng.choice(rng.choice(choices)))
    documents[index] = serialized.encode()
    return b"\n".join(documents) + b"\n"


def _walk_entries(container):
    """Yield (container, key) for each value that is nested in `container`."""
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _walk_entries(container[key])
