"""Samples an epoch's examples, and groups them into batches of one task and of similar length."""

import numpy as np

from st.training.config import TrainingConfig
from st.training.data.dataset import MEL_FRAME_S, TrainingDataset
from st.training.data.padding import round_up

_LENGTH_JITTER = 0.04  # relative noise on the sort key, so that the batches differ between epochs
_CHARACTERS_PER_TOKEN = 3
_LENGTH_MULTIPLE = 16


def sample_batches(dataset: TrainingDataset, config: TrainingConfig, epoch: int | None) -> list[np.ndarray]:
    """Return the example indices of each batch of `epoch`, in random order.

    If `epoch` is None, every example occurs exactly once, as validation requires.
    """
    rng = np.random.default_rng([config.seed, epoch or 0])
    indices = np.arange(len(dataset)) if epoch is None else _sample_examples(dataset, config.temperature, rng)
    # Examples can share a batch if they contribute to the same losses.
    group_keys = [(each.task, each.has_transcript, each.has_translation) for each in dataset.example_types]
    batches = []
    for group_key in dict.fromkeys(group_keys):
        is_type_in_group = np.array([key == group_key for key in group_keys])
        group = indices[is_type_in_group[dataset.type_indices[indices]]]
        sort_keys = dataset.lengths[group] * rng.uniform(1, 1 + _LENGTH_JITTER, len(group))
        if dataset.example_types[group_keys.index(group_key)].has_speech:
            capacity = config.batch_seconds / MEL_FRAME_S
        else:
            capacity = config.batch_tokens * _CHARACTERS_PER_TOKEN
        batches += _split_into_batches(group[np.argsort(-sort_keys)], dataset.lengths, capacity)
    return [batches[index] for index in rng.permutation(len(batches))]


def _sample_examples(dataset: TrainingDataset, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Return an epoch's example indices, by temperature sampling within each task.

    A language pair is sampled in proportion to its size to the power 1 / `temperature`.
    """
    sampled = []
    for task in dict.fromkeys(example_type.task for example_type in dataset.example_types):
        types_by_pair: dict[tuple[str, str], list[int]] = {}
        for type_index, example_type in enumerate(dataset.example_types):
            if example_type.task == task:
                types_by_pair.setdefault((example_type.source, example_type.target), []).append(type_index)
        groups = [np.flatnonzero(np.isin(dataset.type_indices, types)) for types in types_by_pair.values()]
        sizes = np.array(list(map(len, groups)))
        weights = sizes ** (1 / temperature)
        counts = np.rint(weights / weights.sum() * sizes.sum()).astype(int)
        sampled += [
            np.resize(rng.permutation(group), count) for group, count in zip(groups, counts, strict=True)
        ]
    return np.concatenate(sampled)


def _split_into_batches(indices: np.ndarray, lengths: np.ndarray, capacity: float) -> list[np.ndarray]:
    """Split `indices`, sorted longest first, into batches whose padded size is about `capacity` or less."""
    batches, start = [], 0
    while start < len(indices):
        batch_size = max(1, int(capacity // round_up(lengths[indices[start]], _LENGTH_MULTIPLE)))
        batches.append(indices[start : start + batch_size])
        start += batch_size
    return batches
