"""Checked downloads, kept for all of a user's projects."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pooch

from farfield.core.errors import FarfieldError
from farfield.core.files import WriteError, file_digest, writing

RETRIES = 3


@dataclass(frozen=True)
class Download:
    name: str
    url: str | None  # None where the file can only be fetched by hand
    checksum: str | None  # `algorithm:hex`; None where the caller checks the content


def download_folder(data_set: str) -> Path:
    return Path(os.environ.get("FARFIELD_DOWNLOADS") or pooch.os_cache("farfield")) / data_set


def fetch(download: Download, folder: Path) -> Path:
    path = folder / download.name
    by_hand = f"Fetch {download.name} by hand and put it at {path}"
    if path.exists():
        algorithm, _, expected = (download.checksum or "").partition(":")
        if expected and file_digest(path, algorithm) != expected:
            raise FarfieldError(
                f"{path} does not have the checksum {download.checksum}: replace it"
            )
        return path
    if download.url is None:
        raise FarfieldError(f"This data set has no public address. {by_hand}")
    store = pooch.Pooch(
        folder,
        base_url="",
        registry={download.name: download.checksum},
        urls={download.name: download.url},
        retry_if_failed=RETRIES,
    )
    try:
        with writing(path):
            store.fetch(download.name, downloader=_download)
    except WriteError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error).partition(". Deleted")[0]
        raise FarfieldError(f"{download.url} failed: {cause}. {by_hand}") from error
    return path


def _download(url: str, output_file: str, store: pooch.Pooch) -> None:
    pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**20, timeout=60)(
        url, output_file, store
    )
    with open(output_file, "rb") as stream:
        if stream.read(512).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise ValueError("the server sent a web page, so the link is dead or rate-limited")
