"""Describes what a worker's output depends on, in the same way on every machine."""

from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from st.batch.executors.base import WorkerContext
from st.batch.model_settings import find_configured_plugins, map_local_model_names
from st.models.checkpoint import Checkpoint
from st.mt.registry import redact_translator_name
from st.mt.setting import format_mt
from st.text.glossary.reader import format_glossary
from st.utils.code_hash import hash_code, hash_plugin
from st.utils.extras import DISTRIBUTION

# Offline output does not depend on these, and a live run records its own policy and latency.
_UNRECORDED_SETTINGS = {"policy", "latency", "threads", "mt_timeout"}


def build_provenance(
    context: WorkerContext, checkpoints: Sequence[Checkpoint], stage_package: str
) -> dict[str, Any]:
    """Return the config, the model revisions and the software versions of a worker that uses `checkpoints`.

    `stage_package` is the package that produces the output. Its code is hashed, with all that it imports.
    """
    user_names = map_local_model_names(context.config, context.system.config)
    models = [
        {"name": user_names.get(checkpoint.name, checkpoint.name), "revision": checkpoint.revision}
        for checkpoint in checkpoints
    ]
    models += [
        {"name": name, "revision": f"code:{hash_plugin(reference)}"}
        for name, reference in find_configured_plugins(context.config).items()
    ]
    runtime = "onnxruntime" if context.system.hardware.precision == "int8" else "torch"
    software = {"st": version(DISTRIBUTION), "st_sha256": hash_code(stage_package), runtime: version(runtime)}
    return {"config": _describe_config(context), "models": models, "software": software}


def _describe_config(context: WorkerContext) -> dict[str, Any]:
    """Return the user's settings as JSON values, with the resolved hardware and without credentials."""
    system = context.system
    config = context.config.model_dump(exclude=_UNRECORDED_SETTINGS, exclude_none=True)
    config |= {"device": system.hardware.device, "precision": system.hardware.precision}
    config |= system.translators.resolved_settings
    if mt_names := context.config.mt_names:
        config["mt"] = format_mt({pair: redact_translator_name(name) for pair, name in mt_names.items()})
    if isinstance(config.get("mt"), tuple):
        config["mt"] = list(config["mt"])  # so that it equals its stored JSON form
    if system.glossary:
        config["glossary_sha256"] = sha256(format_glossary(system.glossary).encode()).hexdigest()
    return config
