"""The prediction network and the joint network of a transducer (Graves, 2012), one step at a time.

The LSTM is written with linear layers, so that int8 quantization and batching treat it as any other module.
"""

import torch
from torch import Tensor, nn

from st.models.activations import ACTIVATIONS
from st.models.architecture import TransducerConfig


class _LstmCell(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.input_gates, self.hidden_gates = nn.Linear(size, 4 * size), nn.Linear(size, 4 * size)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next `hidden` and `cell`. All are [rows, size]."""
        gates = self.input_gates(x) + self.hidden_gates(hidden)
        input_gate, forget_gate, candidate, output_gate = (
            gates.narrow(1, index * self.size, self.size) for index in range(4)
        )
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


class PredictionNetwork(nn.Module):
    """An LSTM over the output tokens. Its state is each layer's cell vector and then its hidden vector."""

    def __init__(self, config: TransducerConfig, vocab_size: int) -> None:
        super().__init__()
        self.size = config.hidden_size
        self.embedding = nn.Embedding(vocab_size, self.size)
        self.layers = nn.ModuleList(_LstmCell(self.size) for _ in range(config.num_layers))

    def forward(self, tokens: Tensor, states: Tensor) -> Tensor:
        """Return the [rows, state_size] `states` after the [rows] `tokens`."""
        x, next_states = self.embedding(tokens), []
        for index, layer in enumerate(self.layers):
            cell, hidden = (states.narrow(1, (2 * index + part) * self.size, self.size) for part in range(2))
            x, cell = layer(x, hidden, cell)
            next_states += [cell, x]
        return torch.cat(next_states, 1)


class JointNetwork(nn.Module):
    """Scores the next token, and any durations, for a prediction network's state and an encoder frame."""

    def __init__(self, config: TransducerConfig, d_model: int, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self.prompt_projection = nn.Sequential()
        if config.prompt_count:
            up = nn.Linear(d_model + config.prompt_count, config.prompt_hidden_size)
            self.prompt_projection.extend([up, nn.ReLU(), nn.Linear(config.prompt_hidden_size, d_model)])
        self.frame_projection = nn.Linear(d_model, config.hidden_size)
        self.state_projection = nn.Linear(config.hidden_size, config.hidden_size)
        self.activation = ACTIVATIONS[config.activation]()
        self.logits = nn.Linear(config.hidden_size, vocab_size + len(config.durations))

    def forward(self, states: Tensor, frames: Tensor) -> Tensor:
        """Map `states` and [rows, d_model + prompt_count] `frames` to token and then duration logits."""
        size = self.config.hidden_size
        prediction = self.state_projection(states.narrow(1, self.config.state_size - size, size))
        return self.logits(
            self.activation(prediction + self.frame_projection(self.prompt_projection(frames)))
        )
