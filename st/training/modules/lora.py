"""LoRA (Hu et al., 2021): each linear layer is frozen, and a low-rank update of it is trained."""

import torch
from torch import Tensor, nn

from st.models.transformer import Transformer

_SCALE = 2.0  # alpha / rank


class LoraAdapter(nn.Module):
    """An update of `linear` with the given `rank`, which starts at zero."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(linear.in_features, rank, bias=False)
        self.up = nn.Linear(rank, linear.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.down(x) * _SCALE)


def add_lora(network: Transformer, rank: int) -> None:
    """Freeze `network`, and add an adapter of `rank` to each linear layer.

    The output layer gets none, because its weight is tied to the token embedding.
    """
    network.requires_grad_(False)
    for module in list(network.modules()):
        if isinstance(module, nn.Linear) and module is not network.head.logits:
            module.low_rank = LoraAdapter(module, rank)  # the attribute's name is a key in checkpoints
            module.register_forward_hook(lambda linear, x, y: y + linear.low_rank(x[0]))


@torch.no_grad()
def merge_lora_weights(network: Transformer) -> dict[str, Tensor]:
    """Return the state dict of `network`, with any adapters merged into their linear layers."""
    weights = {name: tensor for name, tensor in network.state_dict().items() if ".low_rank." not in name}
    for name, module in network.named_modules():
        if isinstance(module, LoraAdapter):
            key = name.replace(".low_rank", ".weight")
            weights[key] = weights[key] + _SCALE * module.up.weight @ module.down.weight
    return weights
