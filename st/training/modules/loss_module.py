"""The forward pass of training, from a batch to the weighted sum of its losses."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from st.models.native import BLANK, PAD
from st.models.transformer import Transformer, TransformerStack
from st.training.data.collator import IGNORE_INDEX, Batch, DecoderTarget
from st.training.data.padding import PaddedTensor, round_up
from st.training.modules.attention import BatchAttention, convert_mask_to_bias, split_heads
from st.training.modules.losses import LossAccumulator, compute_cross_entropy, compute_ctc_loss
from st.training.modules.speech_frontend import EncoderInput, SpeechFrontend

# A streaming model trains with chunked attention in this fraction of its batches, and with full context
# otherwise.
_CHUNKED_BATCH_PROBABILITY = 0.5
_CHUNK_SIZE_RANGE = (4, 33)  # in encoder frames, without the upper bound
_LOGIT_ROW_MULTIPLE = 32
# A multi-decoder trains on reference transcripts. Dropping some tokens makes it robust to recognition errors.
_TRANSCRIPT_TOKEN_DROPOUT = 0.2


@dataclass(frozen=True)
class LossConfig:
    weights: dict[str, float]  # of each task, of "ctc", and of "letters", the character CTC loss
    label_smoothing: float
    ctc_task: str  # the task whose target the network's CTC head predicts
    character_ctc_layer: int  # the encoder layer, counted from 1, that the character CTC head reads


class EncoderOutput(NamedTuple):
    states: Tensor  # [batch, length, d_model]
    key_bias: Tensor  # [batch or 1, length]
    memory: tuple[Tensor, ...]  # each decoder layer's keys and values, [batch, heads, length, head_dim]


class LossModule(nn.Module):
    """Holds all trainable modules, and computes their losses on a batch.

    Besides the main `network`, there may be a multi-decoder's `translator`, a `text_encoder` for the
    auxiliary mt task of a speech model, a `character_head` for CTC on the transcript, and a `second_pass`
    from text to units.
    """

    def __init__(
        self,
        network: Transformer,
        config: LossConfig,
        frontend: SpeechFrontend,
        translator: Transformer | None = None,
        text_encoder: TransformerStack | None = None,
        character_head: nn.Linear | None = None,
        second_pass: Transformer | None = None,
    ) -> None:
        super().__init__()
        # The names of these five attributes are keys in checkpoints.
        self.network = network
        self.translator = translator
        self.reader = text_encoder
        self.letters = character_head
        self.second_pass = second_pass
        self._config, self._frontend = config, frontend
        # If this is a list, `forward` replaces it with the cross-attention weights of the last decoder that
        # ran.
        self.attention_weights: list[Tensor] | None = None

    def forward(self, batch: Batch, accumulator: LossAccumulator) -> Tensor:
        """Return the weighted sum of the losses, each a mean over tokens, and add them to `accumulator`."""
        compute_losses = self._compute_speech_losses if batch.has_speech else self._compute_text_losses
        losses = compute_losses(batch, accumulator)
        return torch.stack([self._config.weights[name] * loss for name, loss in losses.items()]).sum()

    def encode_speech(
        self, speech: PaddedTensor, chunk_size: int | None = None
    ) -> tuple[EncoderOutput, Tensor, Tensor]:
        """Run the speech encoder, with chunked attention if there is a `chunk_size`, in encoder frames.

        Returns its output, the states of the character CTC layer, and each clip's number of frames.
        """
        encoder_input, frame_counts = self._frontend.embed_speech(self.network, speech)
        layer_outputs: list[Tensor] = []
        layer = self.network.encoder.layers[self._config.character_ctc_layer - 1]
        with layer.register_forward_hook(lambda _layer, _inputs, output: layer_outputs.append(output)):
            return self._run_encoder(self.network, encoder_input, chunk_size), layer_outputs[0], frame_counts

    def _compute_speech_losses(self, batch: Batch, accumulator: LossAccumulator) -> dict[str, Tensor]:
        """Return the mean loss of each decoder task and each CTC head, by name."""
        is_streaming = self.network.arch.encoder.is_streaming
        is_chunked = is_streaming and self.training and torch.rand(()) < _CHUNKED_BATCH_PROBABILITY
        chunk_size = int(torch.randint(*_CHUNK_SIZE_RANGE, ())) if is_chunked else None
        speech_output, character_states, frame_counts = self.encode_speech(batch.source, chunk_size)
        losses: dict[str, Tensor] = {}
        decoder_states: dict[str, Tensor] = {}
        for task in ("asr", "st", "s2u"):  # in this order, as each may read the states of the previous one
            if task not in batch.targets:
                continue
            network, encoder_output, target = self.network, speech_output, batch.targets[task]
            if self.second_pass is not None and task == "s2u":
                network = self.second_pass
                encoder_input = self._embed_decoder_states(network, batch.targets["st"], decoder_states["st"])
                encoder_output = self._run_encoder(network, encoder_input)
            if self.translator is not None and task == "st":
                network = self.translator
                encoder_input = self._embed_decoder_states(
                    network, batch.targets["asr"], decoder_states["asr"], speech_output
                )
                encoder_output = self._run_encoder(network, encoder_input)
            decoder_states[task] = self._run_decoder(network, encoder_output, target)
            losses[task] = self._compute_decoder_loss(
                task, network.head, decoder_states[task], target, accumulator
            )
        if self._config.weights["ctc"] and (ctc_target := batch.targets.get(self._config.ctc_task)):
            loss = compute_ctc_loss(
                self.network.ctc(speech_output.states), frame_counts, ctc_target.tokens, BLANK
            )
            losses["ctc"] = accumulator.add_loss("ctc", loss, ctc_target.tokens.lengths.sum())
        if self.letters is not None and batch.characters:
            logits = self.letters(layer_norm(character_states, character_states.shape[-1:]))
            loss = compute_ctc_loss(logits, frame_counts, batch.characters, 0)
            losses["letters"] = accumulator.add_loss("letters", loss, batch.characters.lengths.sum())
        return losses

    def _compute_text_losses(self, batch: Batch, accumulator: LossAccumulator) -> dict[str, Tensor]:
        """Return the mean loss of the single task of a text batch, by name."""
        network, tokens = self.translator or self.network, batch.source.values
        if self.translator is not None:  # text has no recognizer states
            embeddings = network.source(tokens, torch.zeros(2 * network.arch.d_model, device=tokens.device))
        else:  # a speech model's only token embedding is its decoder's
            embeddings = (network.source if self.reader is None else network.target)(tokens)
        encoder_input = EncoderInput(
            embeddings, _get_positions(tokens), convert_mask_to_bias(batch.source.mask)
        )
        ((task, target),) = batch.targets.items()
        states = self._run_decoder(
            network, self._run_encoder(network, encoder_input, stack=self.reader), target
        )
        return {task: self._compute_decoder_loss(task, network.head, states, target, accumulator)}

    def _embed_decoder_states(
        self,
        network: Transformer,
        target: DecoderTarget,
        decoder_states: Tensor,
        speech_output: EncoderOutput | None = None,
    ) -> EncoderInput:
        """Return the input of a second-stage `network`, from the first stage's `target` and states.

        The sequence is the source language tag, the text and the end token, each with its decoder state. A
        multi-decoder also gets the states of `speech_output` after them.
        """
        tokens = torch.cat([target.input_ids[:, 1:2], target.labels[:, 2:]], 1)  # [batch, length - 1]
        d_model, is_masked = decoder_states.shape[-1], tokens == IGNORE_INDEX
        # [batch, length - 1, 2 * d_model]: decoder states fill the first half, and speech states the second.
        states = pad(decoder_states[:, 1:], (0, d_model))
        positions, key_bias = _get_positions(tokens), convert_mask_to_bias(~is_masked)
        if speech_output is None:
            return EncoderInput(
                network.source(tokens.masked_fill(is_masked, PAD), states), positions, key_bias
            )
        if self.training:
            is_masked |= torch.rand(tokens.shape, device=tokens.device) < _TRANSCRIPT_TOKEN_DROPOUT
        tokens = pad(tokens.masked_fill(is_masked, PAD), (0, speech_output.states.shape[1]), value=PAD)
        return EncoderInput(
            network.source(tokens, torch.cat([states, pad(speech_output.states, (d_model, 0))], 1)),
            torch.cat([positions, _get_positions(speech_output.states)]),
            torch.cat([key_bias, speech_output.key_bias], 1),
        )

    def _run_encoder(
        self,
        network: Transformer,
        encoder_input: EncoderInput,
        chunk_size: int | None = None,
        stack: TransformerStack | None = None,
    ) -> EncoderOutput:
        """Run `stack`, by default the encoder of `network`, and project the memory for its decoder."""
        stack = stack or network.encoder
        attention = BatchAttention(stack, network.arch.attention_scale, encoder_input.key_bias, chunk_size)
        states = stack(encoder_input.embeddings, encoder_input.positions, attention)
        memory = tuple(split_heads(network.memory(states), network.arch.decoder))
        return EncoderOutput(states, encoder_input.key_bias, memory)

    def _run_decoder(
        self, network: Transformer, encoder_output: EncoderOutput, target: DecoderTarget
    ) -> Tensor:
        """Return the decoder's states under teacher forcing, [batch, length, d_model]."""
        positions = _get_positions(target.input_ids)
        key_bias = torch.zeros(1, len(positions), device=positions.device)
        memory = (encoder_output.memory, encoder_output.key_bias)
        attention = BatchAttention(
            network.decoder, network.arch.attention_scale, key_bias, chunk_size=1, memory=memory
        )
        if self.attention_weights is not None:
            attention.cross_attention_weights = self.attention_weights = []
        return network.decoder(network.target(target.input_ids), positions, attention)

    def _compute_decoder_loss(
        self, task: str, head: nn.Module, states: Tensor, target: DecoderTarget, accumulator: LossAccumulator
    ) -> Tensor:
        """Return the mean cross-entropy of `target`. `head` runs only on the `states` with a label."""
        has_label = target.labels.flatten() != IGNORE_INDEX  # [batch * length]
        label_count = int(has_label.sum())
        rows = has_label.argsort(descending=True, stable=True)[: round_up(label_count, _LOGIT_ROW_MULTIPLE)]
        logits = head(states.flatten(0, 1)[rows])  # [rows, vocabulary]
        labels = target.labels.flatten()[rows[:label_count]]
        correct_count = None if self.training else (logits[:label_count].argmax(1) == labels).sum()
        loss = compute_cross_entropy(logits, labels, self._config.label_smoothing if self.training else 0.0)
        return accumulator.add_loss(task, loss, has_label.sum(), correct_count)


def _get_positions(sequences: Tensor) -> Tensor:
    """Return the position indices for `sequences`, of shape [batch, length, ...]."""
    return torch.arange(sequences.shape[1], device=sequences.device)
