"""Public data sets by name: where they come from, and how they become <domain>/<class>/ folders."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import requests

from farfield.core.errors import FarfieldError
from farfield.core.files import file_digest
from farfield.datasets.archives import unpack
from farfield.datasets.downloads import Download, fetch
from farfield.datasets.folders import find_files
from farfield.datasets.manifest import is_data

HUB = "https://huggingface.co"
PACS = Download(
    "pacs.parquet",
    f"{HUB}/datasets/flwrlabs/pacs/resolve/394113073258ead631f617d2e13bb377c0715c4b"
    "/data/train-00000-of-00001.parquet",
    "sha256:4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5",
)
OFFICE_HOME = Download(
    "OfficeHomeDataset_10072016.zip", None, "md5:b1c14819770c4448fd5b6d931031c91c"
)
OFFICE_31 = Download(
    "domain_adaptation_images.tar.gz", None, "md5:1b536d114869a5a8aa4580b89e9758fb"
)
OFFICE_CALTECH10 = Download(
    "office_caltech10.tar.gz",
    "https://codeload.github.com/ChristophRaab/Office_Caltech_DA_Dataset/tar.gz/"
    "91ad5c3f5b7b205083692e2aa62630692596cb1a",
    None,  # GitHub may repack the archive, so the images are checked in its place.
)
OFFICE_CALTECH10_IMAGES = "dc47e28fc6f3ea9704df277d27b90f816d62e2416bfe9393b11bf12a69e6bc7e"
SURF = [
    Download(
        f"{domain}_SURF_L10.mat",
        "https://raw.githubusercontent.com/viggin/domain-adaptation-toolbox/"
        f"2a991816a0ac39043b526c2b0cbe01bc844d8890/ToRelease_GFK/data/{domain}_SURF_L10.mat",
        f"sha256:{digest}",
    )
    for domain, digest in {
        "amazon": "df32548b994e18d364c99e1f317e1fae100597259f0423a41b90f4f68187bb1f",
        "Caltech10": "4f9334c8ced489d5054de97a5fd51a61f017f3bcd1f38c9a85c6d78cb9d7bda5",
        "dslr": "44d673c68e1d07b837893aa74dba3b986e4a6cc3fd66f0dd357683bdef059216",
        "webcam": "a6a9c78b4b7181dfbb58bcfd351d4ebd737f171c31247b8884948aa156d3f700",
    }.items()
]
DOMAINNET = [
    Download(Path(name).name, f"http://csr.bu.edu/ftp/visda/2019/multi-source/{name}", f"md5:{md5}")
    for name, md5 in {
        "groundtruth/clipart.zip": "cd0d8f2d77a4e181449b78ed62bccf1e",
        "groundtruth/painting.zip": "1ae32cdb4f98fe7ab5eb0a351768abfd",
        "infograph.zip": "720380b86f9e6ab4805bb38b6bd135f8",
        "quickdraw.zip": "bdc1b6f09f277da1a263389efe0c7a66",
        "real.zip": "dcc47055e8935767784b7162e7c7cca6",
        "sketch.zip": "658d8009644040ff7ce30bb2e820850f",
    }.items()
]
DOMAINNET_CLASSES = {
    "The_Eiffel_Tower", "bee", "bird", "blueberry", "broccoli", "fish", "flower", "giraffe",
    "grass", "hamburger", "hexagon", "horse", "sun", "tiger", "toaster", "tornado", "train",
    "violin", "watermelon", "zigzag",
}  # fmt: skip
KTH = [
    Download(f"{action}.zip", f"http://www.csc.kth.se/cvap/actions/{action}.zip", f"sha1:{sha1}")
    for action, sha1 in {
        "walking": "a3e81537271a0ab4576591774baa38c2d97b7e3a",
        "jogging": "21943bdbcef9dad106db0d74661e49eaeaa15a25",
        "running": "da83bb313edfd4455fffdda6263696fa10d43c6f",
        "boxing": "adb36ed9c29c846d44d2ba15f348bd115c951bbd",
        "handwaving": "0792f7cd69f7f895a205c08ac212ddaa7177e370",
        "handclapping": "d3b81261aa822ef63d0d1523f945bfaff27814d2",
    }.items()
]
# Where a published protocol holds out groups of domains, and not one at a time.
TEST_GROUPS = {"domainnet": [["painting", "real", "sketch"], ["clipart", "infograph", "quickdraw"]]}

_is_image = partial(is_data, kind="images")


def _pacs(downloads: Path, folder: Path) -> None:
    _unpack_parquet(fetch(PACS, downloads), folder)


def _office_home(downloads: Path, folder: Path) -> None:
    if (downloads / OFFICE_HOME.name).exists():
        unpack(fetch(OFFICE_HOME, downloads), folder, _is_image)
        return
    try:
        for shard in _hub_shards("flwrlabs/office-home"):
            _unpack_parquet(fetch(shard, downloads), folder)
    except requests.RequestException as error:
        raise FarfieldError(
            f"Office-Home's file list can't be read: {error}. Fetch {OFFICE_HOME.name} by hand "
            f"and put it at {downloads / OFFICE_HOME.name}"
        ) from error


def _hub_shards(repository: str) -> list[Download]:
    """A Hugging Face data set's parquet files, with the checksums that the hub publishes."""
    response = requests.get(f"{HUB}/api/datasets/{repository}/tree/main/data", timeout=60)
    response.raise_for_status()
    return [
        Download(
            Path(file["path"]).name,
            f"{HUB}/datasets/{repository}/resolve/main/{file['path']}",
            f"sha256:{file['lfs']['oid']}",
        )
        for file in response.json()
        if file["path"].endswith(".parquet")
    ]


def _unpack_parquet(path: Path, folder: Path) -> None:
    from pyarrow import parquet

    table = parquet.ParquetFile(path)
    columns = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
    rows = (row for batch in table.iter_batches(256) for row in batch.to_pylist())
    for number, row in enumerate(rows):
        domain, label = (
            columns[key]["names"][row[key]] if "names" in columns[key] else row[key]
            for key in ("domain", "label")
        )
        name = Path(row["image"]["path"] or "image.jpg").name
        file = folder / Path(domain).name / Path(label).name / f"{path.stem}-{number:06}-{name}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(row["image"]["bytes"])


def _office_31(downloads: Path, folder: Path) -> None:
    unpack(fetch(OFFICE_31, downloads), folder, _is_image)


def digest_of_images(folder: Path) -> str:
    digests = sorted(file_digest(folder / file) for file in find_files(folder, "images"))
    return hashlib.sha256("\n".join(digests).encode()).hexdigest()


def _office_caltech10(downloads: Path, folder: Path) -> None:
    archive = fetch(OFFICE_CALTECH10, downloads)
    unpack(archive, folder, lambda name: _is_image(name) and len(name.parts) == 4)
    if digest_of_images(folder) != OFFICE_CALTECH10_IMAGES:
        raise FarfieldError(f"{archive} does not hold Office-Caltech10's 2,533 images: replace it")


def _surf(downloads: Path, folder: Path) -> None:
    for download in SURF:
        shutil.copyfile(fetch(download, downloads), folder / download.name)


def _domainnet(downloads: Path, folder: Path) -> None:
    for download in DOMAINNET:
        archive = fetch(download, downloads)
        unpack(
            archive, folder, lambda name: _is_image(name) and name.parent.name in DOMAINNET_CLASSES
        )


def _kth(downloads: Path, folder: Path) -> None:
    for download in KTH:
        unpack(fetch(download, downloads), folder, partial(is_data, kind="videos"))
    for file in find_files(folder, "videos"):
        if match := re.match(r"person\d+_([a-z]+)_(d\d)", file.name):
            destination = folder / match[2] / match[1] / file.name
            destination.parent.mkdir(parents=True, exist_ok=True)
            (folder / file).rename(destination)


# For each kind of data: name -> function(download folder, empty folder to fill).
PUBLIC: dict[str, dict[str, Callable[[Path, Path], None]]] = {
    "images": {
        "pacs": _pacs,
        "office_home": _office_home,
        "office_31": _office_31,
        "office_caltech10": _office_caltech10,
        "domainnet": _domainnet,
    },
    "videos": {"kth": _kth},
    "features": {"office_caltech10_surf": _surf},
}
