"""Sampling, collation and the feature cache, on manifests without audio."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from st.manifest import write_manifest
from st.models.native import START, VOCABULARY_FILE
from st.training.config import TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.data.feature_cache import FeatureCache
from st.training.data.sampling import sample_batches
from st.training.data.subword_sampling import SubwordSampler
from st.training.modules.trainable_model import TrainableModel
from tests.support.phrases import generate_rows


def build_mt_config(directory, **settings):
    manifests = tuple(sorted(directory.glob("train*.jsonl")))
    return TrainingConfig(data=manifests, output=directory, task=("mt",), target=("en",), **settings)


@pytest.mark.parametrize(
    ("temperature", "expected_counts"), [(1, {"de": 108, "fr": 12}), (2, {"de": 90, "fr": 30})]
)
def test_temperature_sets_each_pairs_share_and_batches_stay_within_the_limit(
    temperature, expected_counts, text
):
    rare_rows = [replace(row, source="fr", translations={"en": "x" * 200}) for row in generate_rows("train")]
    write_manifest(text / "train_fr.jsonl", rare_rows[:12])
    config = build_mt_config(text, batch_tokens=300, temperature=temperature)
    dataset = TrainingDataset(config.data, config)
    batches = sample_batches(dataset, config, epoch=1)
    assert all(len(batch) * dataset.lengths[batch].max() <= 900 for batch in batches)
    assert Counter(dataset[index][0].source for index in np.concatenate(batches)) == expected_counts


def test_only_back_translated_sources_are_tagged(text, tmp_path):
    config = build_mt_config(text, back_translated=(text / "valid.jsonl",))
    dataset = TrainingDataset(config.data, config)
    collator = TrainableModel(config, dataset, tmp_path / "model").create_collator(dataset)
    source_tokens = collator.collate_batch(np.arange(len(dataset))).source.values
    assert (source_tokens[:, 1] == START).tolist() == [False] * 108 + [True] * 18


def test_subword_sampling_varies_the_tokens_but_not_the_text(text, tmp_path):
    config, rng = build_mt_config(text, vocabulary_size=120), np.random.default_rng(0)
    model = TrainableModel(config, TrainingDataset(config.data, config), tmp_path / "model").model
    sampler = SubwordSampler(tmp_path / "model" / VOCABULARY_FILE, 0.5)
    tokens = model.tokenize_target("Hundert Lampen.")
    segmentations = {tuple(sampler.split_tokens(tokens, rng)) for _ in range(50)}
    assert len(segmentations) > 5
    assert {model.vocabulary.decode(segmentation) for segmentation in segmentations} == {" Hundert Lampen."}


def test_cache_is_reused_until_its_manifest_changes(text):
    first = FeatureCache.load_or_build(text / "valid.jsonl", None)
    inode = first.index_path.stat().st_ino
    assert FeatureCache.load_or_build(text / "valid.jsonl", None).index_path.stat().st_ino == inode
    write_manifest(text / "valid.jsonl", generate_rows("test"))
    assert len(list(FeatureCache.load_or_build(text / "valid.jsonl", None))) == 9
    assert not first.index_path.exists()


def test_truncated_cache_is_rebuilt(text):
    index_path = FeatureCache.load_or_build(text / "valid.jsonl", None).index_path
    index_path.write_bytes(index_path.read_bytes()[:100])
    assert len(list(FeatureCache.load_or_build(text / "valid.jsonl", None))) == 18
