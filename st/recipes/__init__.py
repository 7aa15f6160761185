"""Recipes, which chain commands into an experiment.

OmegaConf is not used, although the `${NAME}` and `???` syntax is the same. Its YAML loader and its overrides
convert scalars, so the language `no` would become False; its built-in resolvers, such as `oc.env`, would let
an untrusted recipe read secrets from the environment; and it interpolates within overrides, which here stay
literal text.
"""
