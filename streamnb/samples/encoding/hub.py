"""Encoders from Hugging Face, by way of its cache."""

import logging
from pathlib import Path

from streamnb.samples.encoding.layout import EXAMPLE, TOKENIZER, EncoderError, first_line, needed_among

logger = logging.getLogger(__name__)

_LISTING_SECONDS = 20


def cached_folder(name: str) -> Path | None:
    """Where the cache has some of this model's files. It asks no server."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, TOKENIZER)
    return Path(found).parent if isinstance(found, str) else None


def download(name: str) -> Path:
    """Fetches just the files that are needed, and returns their folder."""
    from huggingface_hub import constants, hf_hub_download, model_info
    from huggingface_hub.errors import RepositoryNotFoundError

    # A warning, so that it also shows where logging is not set up: the name may have come in a snapshot.
    logger.warning("downloading the encoder %s from %s into %s", name, constants.ENDPOINT, constants.HF_HUB_CACHE)
    try:
        listed = model_info(name, timeout=_LISTING_SECONDS).siblings or []
        paths = {file: hf_hub_download(name, file) for file in needed_among(name, [one.rfilename for one in listed])}
    except EncoderError:
        raise
    except RepositoryNotFoundError:
        raise EncoderError.of(
            name,
            f"is no folder, and no model that Hugging Face lets you read: spell it like {EXAMPLE}, "
            "and set HF_TOKEN if it is private or gated",
        ) from None
    except Exception as error:  # They are those of the disk, and of whichever HTTP client the library has.
        raise EncoderError.of(
            name,
            f"is no folder, and cannot be downloaded ({first_line(error)}): check the name, the network and that "
            f"HF_HOME can be written. Or run `hf download {name} --local-dir FOLDER` elsewhere, and name that folder",
        ) from None
    return Path(paths[TOKENIZER]).parent
