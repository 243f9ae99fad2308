"""Models from the Hugging Face Hub: which revision is loaded, and the cache before the network."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from farfield.core.errors import optional_library

log = logging.getLogger(__name__)

# The commits that the documented figures were measured with. Every default model needs one.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "microsoft/xclip-base-patch32": "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
}
# A model's parts are downloaded one by one. A part is cached if one of its files is.
CONFIG = ("config.json",)
PROCESSOR = "preprocessor_config.json", "processor_config.json"
TOKENIZER = "tokenizer.json", "spiece.model", "merges.txt"
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_TIMM_WEIGHTS = "model.safetensors", "pytorch_model.bin", "open_clip_model.safetensors"


def load(loader: Any, name: str, part: Sequence[str], **options: Any) -> Any:
    """`loader.from_pretrained` on a folder or a repository. It runs none of the repository's code.

    A cached part is read as a folder, since transformers would otherwise ask the Hub about each
    optional file, and retry for a minute if the Hub is down.
    """
    options["trust_remote_code"] = False
    if Path(name).is_dir():
        return loader.from_pretrained(name, **options)
    if folder := _cached_folder(name, part):
        with suppress(OSError):  # A download was interrupted, and goes on below.
            return loader.from_pretrained(str(folder), **options)
    _check_reachable(name, part)
    return loader.from_pretrained(name, revision=REVISIONS.get(name, "main"), **options)


def timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    """`timm.create_model`. Cached weights are given as a file, so that the Hub is not asked."""
    timm = optional_library("timm")
    card = timm.get_pretrained_cfg(name) if pretrained and ":" not in name else None
    if card and (repository := card.hf_hub_id):
        part = [each for each in (*_TIMM_WEIGHTS, card.hf_hub_filename) if each]
        if not (folder := _cached_folder(repository, part)):
            _check_reachable(repository, part)
        # Some versions of timm would run the code in a pickle that is given as a file.
        if folder and (file := next(folder.glob("*model.safetensors"), None)):
            options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
        elif commit := folder.name if folder else REVISIONS.get(repository):
            options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{repository}@{commit}"}
    return timm.create_model(name, pretrained=pretrained, **options)


def is_downloaded(name: str) -> bool:
    return Path(name).is_dir() or _cached_folder(name, WEIGHTS) is not None


def _check_reachable(repository: str, part: Sequence[str]) -> None:
    if _status(repository) >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise OSError(f"the Hugging Face Hub can't be reached, and {part[0]} is not downloaded yet")


def _cached_folder(repository: str, part: Sequence[str]) -> Path | None:
    """The pinned revision's folder. Another revision serves only while the Hub is down."""
    pinned = REVISIONS.get(repository)
    if folder := _snapshot(repository, part, pinned):
        return folder
    other = _snapshot(repository, part, "main") if pinned else None
    return other if other and _must_do_without_pin(repository) else None


def _snapshot(repository: str, part: Sequence[str], revision: str | None) -> Path | None:
    find = optional_library("huggingface_hub").try_to_load_from_cache
    files = (find(repository, file, revision=revision) for file in part)
    return next((Path(file).parent for file in files if isinstance(file, str)), None)


@cache
def _must_do_without_pin(repository: str) -> bool:
    if _status(repository) == HTTPStatus.OK:
        return False
    log.warning(
        "The Hub does not serve revision %.7s of %s now, so the one in the cache is used.",
        *(REVISIONS[repository], repository),
    )
    return True


def _status(repository: str) -> int:
    """The Hub's answer to one request for this model, with no retry."""
    hub = optional_library("huggingface_hub")
    url = hub.hf_hub_url(repository, CONFIG[0], revision=REVISIONS.get(repository))
    try:
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:  # Its versions use different HTTP libraries, with other errors.
        answer = getattr(error, "response", None)
        return getattr(answer, "status_code", HTTPStatus.SERVICE_UNAVAILABLE)
    return HTTPStatus.OK
