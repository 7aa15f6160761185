"""Checks that a plug-in implements the interface that it was selected for."""

from st.errors import ConfigError
from st.utils.registry import Registry


def load_subclass[T](registry: Registry[type[T]], name: str, base: type[T]) -> type[T]:
    """Return the class `name` from `registry`. Raise `ConfigError` unless it is a concrete `base`."""
    plugin = registry.load(name)
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise ConfigError(
            f"The {registry.kind} {name!r} is not a subclass of {base.__module__}.{base.__name__}."
        )
    if missing_methods := sorted(getattr(plugin, "__abstractmethods__", ())):
        raise ConfigError(f"The {registry.kind} {name!r} does not implement {', '.join(missing_methods)}.")
    return plugin
