"""Runs a sentence encoder: a tokenizer, a network in ONNX, and the pooling of its tokens' vectors."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streamnb.arrays.jit import Singles
from streamnb.samples.encoding.files import EncoderFiles, find_files
from streamnb.samples.encoding.layout import EXAMPLE, POOLING, TOKENIZER, EncoderError, first_line
from streamnb.samples.vectors import LONGEST_VECTOR

MAX_TOKENS = 128

_CACHED_TEXTS = 2048
"""A label often follows its request, and short texts repeat."""

_LIBRARY_BYTES = 64 * 2**20
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")
_INPUTS: dict[str, Callable[..., Any]] = {
    "input_ids": np.asarray,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
}
"""How each input is made of the tokens' ids."""


class Encoder:
    """Gives a text its vector. Any thread may use it."""

    def __init__(self, files: EncoderFiles) -> None:
        self.nbytes = _LIBRARY_BYTES + 2 * files.size
        """About how much memory it takes."""
        self.encode = lru_cache(maxsize=_CACHED_TEXTS)(self._encode)
        self._tokenizer = _tokenizer(str(files.folder / TOKENIZER))
        self._session = _session(str(files.folder / files.network))
        self._pools_first = _pools_first(files)
        self._inputs = {each.name: _input_type(each.type) for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = next((name for name in _OUTPUTS if name in outputs), outputs[0])
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise _no_encoder(files, f"it wants the input {unknown[0]!r}")
        trial = self.encode("a trial")
        if self._output == "logits" or trial.ndim != 1 or trial.size > LONGEST_VECTOR:
            raise _no_encoder(files, f"its output {self._output!r} is no vector of up to {LONGEST_VECTOR:,} numbers")
        self.size = trial.size

    def _encode(self, text: str) -> Singles:
        """[size] Each text is run alone, since a quantised network scales its values by all that it is given."""
        ids = np.array([self._tokenizer.encode(text).ids or [0]])
        feed = {name: _INPUTS[name](ids, kind) for name, kind in self._inputs.items()}
        found = self._session.run([self._output], feed)[0][0]
        if found.ndim == 2:
            found = found[0] if self._pools_first else found.mean(axis=0)
        vector: Singles = np.nan_to_num(found.astype(np.float32))
        return vector


@lru_cache(maxsize=4)
def load_encoder(files: EncoderFiles) -> Encoder:
    """The process's one encoder with this content."""
    try:
        return Encoder(files)
    except EncoderError:
        raise
    except Exception as error:  # Those of onnxruntime have no other base.
        raise EncoderError.of(
            files.name,
            f"does not load ({first_line(error)}): replace the files in {files.folder}, or upgrade onnxruntime "
            "and tokenizers",
        ) from None


def encoder_bytes(name: str) -> int:
    """Loads the encoder that a setting names, if any, and says how much memory it takes."""
    return load_encoder(find_files(name)).nbytes if name else 0


def _tokenizer(path: str) -> Any:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
    return tokenizer.compile()


def _session(path: str) -> Any:
    """A session that works in its caller's thread alone, and tells nobody."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # Its errors are raised too.
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _pools_first(files: EncoderFiles) -> bool:
    """Whether the text's vector is that of its first token, CLS, and not the mean of them all."""
    path = files.folder / POOLING
    config = msgspec.json.decode(path.read_bytes(), type=dict) if path.is_file() else {}
    return bool(config.get("pooling_mode_cls_token")) or config.get("pooling_mode") == "cls"


def _input_type(onnx_type: str) -> type[np.generic]:
    return {"tensor(int32)": np.int32, "tensor(float)": np.float32}.get(onnx_type, np.int64)


def _no_encoder(files: EncoderFiles, why: str) -> EncoderError:
    return EncoderError.of(files.name, f"is no sentence encoder, since {why}: name one, such as {EXAMPLE}")
