"""Estimates a model's size from its architecture, without reading its weights."""

from st.models.architecture import Architecture


def estimate_parameter_count(architecture: Architecture) -> int:
    """Count the parameters of the output embedding and of the attention and feed-forward matrices."""
    row_count = architecture.decoder.vocab_size
    for stack, attention_count in ((architecture.encoder, 1), (architecture.decoder, 2)):
        attention_rows = 4 * attention_count * stack.num_heads * stack.head_dim
        row_count += stack.num_layers * (attention_rows + (2 + architecture.gated) * stack.ffn_size)
    return row_count * architecture.d_model
