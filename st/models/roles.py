"""Opens the model that a setting names, and checks that it is of the kind that the setting takes."""

from st.errors import ModelError, Setting
from st.models.checkpoint import find_checkpoint
from st.models.family import Model
from st.models.registry import open_model


def open_model_as[M: Model](role: type[M], name: str, setting: str, allow_download: bool = True) -> M:
    """Open `name`, the value of `setting`, without its weights. Raise `ModelError` unless it is a `role`."""
    model = open_model(find_checkpoint(name, Setting(setting), allow_download))
    if not isinstance(model, role):
        raise ModelError(
            t"{name} does not suit {Setting(setting)}: speech models go to {Setting('model')}, "
            t"and text models to {Setting('mt')}."
        )
    return model
