"""What an encoder's files are called, in a folder and on Hugging Face alike."""

from collections.abc import Collection

from streamnb.errors import SettingsError

EXAMPLE = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"

_NETWORKS = (
    *("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model_quint8_avx2.onnx"),
    *("onnx/model.onnx", "model.onnx"),
)
"""The quickest first. The choice never depends on the processor, since replicas must make the same one."""


class EncoderError(SettingsError):
    """The encoder cannot be had, or does not work."""

    @classmethod
    def of(cls, name: str, fault: str) -> "EncoderError":
        return cls(f"model.encoder {name!r} {fault}")


def network_among(files: Collection[str]) -> str | None:
    """The ONNX file to run: one with a usual name, or else the only one."""
    networks = [file for file in files if file.endswith(".onnx")]
    return next((file for file in _NETWORKS if file in files), networks[0] if len(networks) == 1 else None)


def needed_among(name: str, files: Collection[str]) -> list[str]:
    """The files that make the encoder. Its network is the last, so a download that has that is whole."""
    network = network_among(files)
    if network is None:
        raise EncoderError.of(
            name,
            f"has no model.onnx: name an ONNX export, such as {EXAMPLE}, or the folder that "
            "`optimum-cli export onnx --model NAME FOLDER` makes",
        )
    if TOKENIZER not in files:
        raise EncoderError.of(name, f"has no {TOKENIZER}: name a folder that has that file beside the network")
    large_weights = (f"{network}_data", f"{network}.data")
    return [file for file in (TOKENIZER, POOLING, *large_weights, network) if file in files]


def first_line(error: Exception) -> str:
    """What a library has to say, without its essay."""
    return str(error).strip().partition("\n")[0][:300].rstrip(". ") or type(error).__name__
