"""Simultaneous policies, which decide how much of an unfinished output to commit."""

from inspect import signature

from st.decoding.policies.alignatt import AlignAtt
from st.decoding.policies.base import Policy, PolicyInput
from st.decoding.policies.confirmed import ConfirmedAlignAtt
from st.decoding.policies.local_agreement import LocalAgreement
from st.decoding.policies.wait_k import WaitK
from st.errors import ConfigError
from st.utils.registry import Registry, is_reference

__all__ = ["POLICIES", "Policy", "PolicyInput", "load_policy_class", "resolve_policy_name"]

POLICIES = Registry[type[Policy]](
    "policy",
    "st.policies",
    {
        "confirmed": ConfirmedAlignAtt,
        "alignatt": AlignAtt,
        "local-agreement": LocalAgreement,
        "wait-k": WaitK,
    },
)


def load_policy_class(name: str) -> type[Policy]:
    """Return the class that `name` selects in `POLICIES`. Raise `ConfigError` if it is no usable policy."""
    policy_class = POLICIES.load(name)
    if not (isinstance(policy_class, type) and issubclass(policy_class, Policy)):
        raise ConfigError(f"The policy {name!r} is not a subclass of st.decoding.policies.Policy.")
    if missing_methods := sorted(policy_class.__abstractmethods__):
        raise ConfigError(f"The policy {name!r} does not implement {', '.join(missing_methods)}.")
    try:
        signature(policy_class).bind(0.0)
    except TypeError as error:
        raise ConfigError(f"The policy {name!r} cannot be created from wait_s alone: {error}.") from None
    return policy_class


def resolve_policy_name(spelling: object) -> str:
    """Return the name of the usable policy that `spelling` selects, or raise `ValueError` with the cause.

    Case and separators are ignored in registered names, so `AlignAtt` and `local_agreement` are valid.
    """
    name = str(spelling)
    if name not in POLICIES and not is_reference(name):
        matches = [known for known in POLICIES if _normalize_name(known) == _normalize_name(name)]
        if not matches:
            raise ValueError(f"choose from {', '.join(POLICIES)}")
        name = matches[0]
    try:
        load_policy_class(name)
    except ConfigError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return name


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
