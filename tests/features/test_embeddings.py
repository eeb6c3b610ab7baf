"""These run the real MiniLM, which is downloaded once."""

import sys

import httpx2
import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.features import embed

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = pd.Series(["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."])


def test_similarities_are_those_that_the_models_authors_publish():
    vectors = embed(SENTENCES, MINILM).to_numpy()
    # From the quickstart of Sentence Transformers, for all-MiniLM-L6-v2.
    assert (vectors @ vectors.T)[np.triu_indices(3, 1)] == pytest.approx([0.6660, 0.1046, 0.1411], abs=2e-4)


def test_an_empty_diary_has_no_vector_and_the_cache_changes_nothing(tmp_path):
    texts = pd.Series(["", SENTENCES[1], "word " * 5000, SENTENCES[1]], [7, 5, 3, 1])
    embed(SENTENCES, MINILM, tmp_path)
    cached = embed(texts, MINILM, tmp_path)
    pd.testing.assert_frame_equal(cached, embed(texts, MINILM))
    assert cached.notna().sum(axis="columns").to_dict() == {7: 0, 5: 384, 3: 384, 1: 384}


def test_a_downloaded_model_needs_no_network_and_another_says_that_it_does(monkeypatch):
    online, attempts = embed(SENTENCES, MINILM), []

    def no_network(_, request, **__):
        attempts.append(request)
        raise httpx2.ConnectError("The network is down.")

    monkeypatch.setattr(httpx2.Client, "send", no_network)
    pd.testing.assert_frame_equal(embed(SENTENCES, MINILM), online)
    assert attempts == []
    with pytest.raises(PulseError, match=r"could not be downloaded.* Check the name and the network"):
        embed(SENTENCES, "nobody/nothing")
    assert attempts


def test_a_folder_without_the_model_says_what_it_lacks(tmp_path):
    with pytest.raises(PulseError, match=r"has no tokenizer\.json"):
        embed(SENTENCES, str(tmp_path))


def test_without_onnxruntime_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(PulseError, match=r"needs onnxruntime.* leave embeddings out"):
        embed(pd.Series(["A fine day."]), "any")
