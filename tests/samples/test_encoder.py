"""Real encoders, and where they come from."""

import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from streamnb.errors import SettingsError
from streamnb.model import Model
from streamnb.samples.encoding import files
from streamnb.samples.encoding.encoder import load_encoder
from streamnb.samples.encoding.files import find_files
from streamnb.samples.packed import pack_rows
from streamnb.settings import settings_from
from tests.batches import one
from tests.encoders import MINI_LM, vectors


def load(name):
    return load_encoder(find_files(str(name)))


def encoded(texts):
    reader = Model(settings_from({"model": {"encoder": MINI_LM}})).reader()
    samples = one(reader.read(pack_rows([{"text": text} for text in texts]), labeled=False))
    return np.array([row["text"] for row in vectors(samples)])


@pytest.fixture
def folder(tmp_path):
    """The real encoder, as an exported folder has it."""
    real = find_files(MINI_LM)
    (tmp_path / "tokenizer.json").symlink_to(real.folder / "tokenizer.json")
    (tmp_path / "model.onnx").symlink_to(real.folder / real.network)
    return tmp_path


def replace_network(folder, content):
    (folder / "model.onnx").unlink()
    (folder / "model.onnx").write_bytes(content)


def casting_network(**outputs):
    """An ONNX model whose each output is one of its inputs, as floats."""

    def part(number, *pieces):
        body = b"".join(piece if isinstance(piece, bytes) else piece.encode() for piece in pieces)
        return bytes([number << 3 | 2, len(body) & 127 | 128, len(body) >> 7]) + body

    def tensor(number, name, kind):
        return part(number, part(1, name), part(2, part(1, bytes([8, kind]))))

    to_float = part(5, part(1, "to"), b"\x18\x01\xa0\x01\x02")
    nodes = [part(1, part(1, source), part(2, name), part(4, "Cast"), to_float) for name, source in outputs.items()]
    ends = [*(tensor(11, name, 7) for name in outputs.values()), *(tensor(12, name, 1) for name in outputs)]
    return b"\x08\x08" + part(8, b"\x10\x0d") + part(7, *nodes, part(2, "graph"), *ends)


def test_texts_of_one_meaning_lie_close_whatever_their_words():
    lost, missing, tires = encoded(["I lost my card", "the debit thing has gone missing", "do my tires need air"])
    assert lost.shape == (384,)
    assert np.linalg.norm(lost) == pytest.approx(1, abs=1e-3)
    assert lost @ missing > lost @ tires + 0.25


def test_a_vector_does_not_depend_on_the_rest_of_its_batch():
    texts = ["what is my balance", "HELLO WORLD AGAIN !!!", "a far longer one " * 20]
    together = encoded(texts)
    load(MINI_LM).encode.cache_clear()
    np.testing.assert_array_equal(encoded(texts[:1])[0], together[0])


def test_only_the_first_tokens_count():
    first, second, short = encoded(["word " * 126 + "cats", "word " * 126 + "dogs", "word " * 125 + "dogs"])
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(second, short)


def test_one_encoder_is_loaded_once_under_any_name_and_needs_no_network(folder, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "model_info", None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert load(folder) is load(MINI_LM)


def test_pooling_is_the_mean_unless_the_encoder_says_cls(folder):
    import onnxruntime

    ids = np.array([[101, 7592, 2088, 102]])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    [[tokens]] = onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)
    assert load(folder).encode("hello world") == pytest.approx(tokens.mean(axis=0), abs=1e-3)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert load(folder).encode("hello world") == pytest.approx(tokens[0], abs=1e-3)


def test_a_network_that_pools_by_itself_is_taken_at_its_word(folder):
    replace_network(folder, casting_network(token_embeddings="attention_mask", sentence_embedding="input_ids"))
    assert load(folder).encode("hello world").tolist() == [101, 7592, 2088, 102]


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (b"version https://git-lfs", "does not load .* replace the files"),
        (casting_network(logits="input_ids"), "no sentence encoder, since its output 'logits'"),
        (casting_network(features="pixel_values"), "no sentence encoder, since it wants the input 'pixel_values'"),
    ],
    ids=["broken", "classifier", "images"],
)
def test_another_network_is_refused(folder, network, message):
    replace_network(folder, network)
    with pytest.raises(SettingsError, match=message):
        load(folder)


def test_what_is_missing_is_named(folder, monkeypatch):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(SettingsError, match=r"has no tokenizer\.json"):
        load(folder)
    (folder / "model.onnx").unlink()
    with pytest.raises(SettingsError, match="optimum-cli export onnx"):
        load(folder)
    with pytest.raises(SettingsError, match="is no folder: name the one"):
        load(folder / "absent")
    monkeypatch.setattr(files, "find_spec", lambda _: None)
    with pytest.raises(SettingsError, match=r"pip install 'streamnb\[encoder\]'"):
        load(MINI_LM)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hugging Face that lists these names, and fails to send any."""
    names = []

    def fail(_, file):
        raise OSError(f"timed out on {file}")

    def listing(name, timeout):
        return huggingface_hub.ModelInfo(id=name, siblings=[{"rfilename": file} for file in names])

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    return names


def test_a_download_is_announced_and_its_failure_says_what_to_do(hub, caplog):
    hub += ["tokenizer.json", "model.safetensors"]
    with pytest.raises(SettingsError, match="name an ONNX export"):
        load("some/model")
    hub.append("onnx/model.onnx")
    with pytest.raises(SettingsError, match=r"\(timed out on tokenizer.json\).*hf download some/model"):
        load("some/model")
    assert "downloading the encoder some/model" in caplog.text


def test_without_the_setting_nothing_is_imported():
    program = (
        "import sys, streamnb.worker, streamnb.cli.train; from streamnb import Classifier; Classifier()._reader;"
        "sys.exit(bool({'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
