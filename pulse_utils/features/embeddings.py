"""Sentence embeddings of diaries, computed on this machine by an ONNX model such as MiniLM."""

import hashlib
import os
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from pulse_utils.errors import PulseError
from pulse_utils.files import read_cache, write_cache

FILES = ["tokenizer.json", "onnx/model.onnx"]
MAX_TOKENS = 256  # where MiniLM's own library cuts a text


def embed(texts: pd.Series, model: str, cache: str | Path | None = None, *, progress: bool = False) -> pd.DataFrame:
    """A row of unit length for each of the `texts`, in the columns `e0`, `e1` and so on. An empty text's row is NaN.

    `model` is a folder with the two `FILES`, or the name of a model on Hugging Face to download them from.
    With a `cache` folder, each text is embedded once for each model.

    `progress` shows a bar.
    """
    if not find_spec("onnxruntime"):
        raise PulseError(
            "embeddings: this needs onnxruntime, which is not installed, and which pip has no build of for Intel Macs. "
            "Install it, or leave embeddings out."
        )
    folder = Path(model).expanduser()
    folder = folder if folder.is_dir() else _download(model)
    paths = [folder / name for name in FILES]
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise PulseError(f"embeddings: {model} has no {missing[0]}. Name one that holds {' and '.join(FILES)}.")
    keys = {text: _digest(text.encode()) for text in texts.unique() if text.strip()}
    stored = Path(cache, f"embeddings-{_digest(*map(Path.read_bytes, paths))[:16]}.parquet") if cache else None
    if stored is None or (known := read_cache(stored)) is None:
        known = pd.DataFrame()
    if new := {key: text for text, key in keys.items() if key not in known.index}:
        vectors = pd.DataFrame(_encode(list(new.values()), model, paths, progress), list(new)).add_prefix("e")
        known = pd.concat([known, vectors])
        if stored:
            write_cache(stored, known)
    return known.reindex(texts.map(keys)).set_axis(texts.index)


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def _download(model: str) -> Path:
    """The model's folder. The hub is asked only if a file is missing, so a newer version never changes a result."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # Its progress bar then falls back to text.
        from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(model, allow_patterns=FILES, local_files_only=True))
        if all((folder / name).is_file() for name in FILES):
            return folder
    try:
        return Path(snapshot_download(model, allow_patterns=FILES))
    except Exception as error:  # The hub's errors and its HTTP library's share no narrower class.
        raise PulseError(
            f"embeddings: {model} is no folder, and could not be downloaded ({type(error).__name__}). "
            f"Check the name and the network, or name a folder that holds {' and '.join(FILES)}."
        ) from None


def _encode(texts: list[str], model: str, paths: list[Path], progress: bool) -> list[np.ndarray]:
    """The mean of each text's token vectors. Texts go one at a time, so that none depends on the others of a batch."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its builds report their use to their maker, unless told first.
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    try:
        tokenizer, session = Tokenizer.from_file(str(paths[0])), InferenceSession(paths[1])
    except Exception as error:  # Both libraries raise bare exceptions.
        raise PulseError(f"embeddings: {model} could not be read ({error}). Download its files again.") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    vectors = []
    for text in tqdm(texts, "embeddings", leave=False, disable=not progress, mininterval=1):
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tokens = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[0][0]
        mean = tokens.mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return vectors
