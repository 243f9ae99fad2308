"""Each public data set's reader, against a server on loopback with the same layout."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from pyarrow import parquet

from farfield import FarfieldError
from farfield.datasets import downloads, public
from farfield.datasets.sources import locate, open_source


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(
            body[: len(body) // 2] if len(self.server.requests) <= self.server.cuts else body
        )

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.cuts = {}, [], 0
        self.url = f"http://127.0.0.1:{self.server_port}"

    def offer(self, download, body):
        self.files[f"/{download.name}"] = body
        checksum = download.checksum and f"sha256:{hashlib.sha256(body).hexdigest()}"
        return replace(download, url=f"{self.url}/{download.name}", checksum=checksum)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("FARFIELD_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(downloads, "RETRIES", 1)
    with Server() as running:
        monkeypatch.setattr(public, "HUB", running.url)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def zipped(*names):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return stream.getvalue()


def tarred(*names):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    return stream.getvalue()


def hub_parquet():
    images = [{"bytes": b"1", "path": "pic.jpg"}, {"bytes": b"2", "path": None}]
    table = pa.table({"image": images, "domain": ["photo", "sketch"], "label": [1, 0]})
    features = {"domain": {"dtype": "string"}, "label": {"names": ["dog", "horse"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), stream := io.BytesIO())
    return stream.getvalue()


def cells(name, tmp_path, kind="images"):
    return {entry[1:] for entry in open_source(name, kind, tmp_path, tmp_path / "cache").entries}


def by_hand(name, download, body):
    downloads.download_folder(name).mkdir(parents=True, exist_ok=True)
    (downloads.download_folder(name) / download.name).write_bytes(body)
    return replace(download, checksum=f"md5:{hashlib.md5(body).hexdigest()}")


@pytest.fixture
def pacs(server, monkeypatch):
    monkeypatch.setattr(public, "PACS", server.offer(public.PACS, hub_parquet()))
    return {("photo", "horse"), ("sketch", "dog")}


def test_pacs_is_downloaded_once_for_all_projects(server, pacs, tmp_path):
    assert cells("pacs", tmp_path / "one") == cells("pacs", tmp_path / "two") == pacs
    assert len(server.requests) == 1


def test_an_interrupted_transfer_is_retried(server, pacs, tmp_path):
    server.cuts = 1
    assert cells("pacs", tmp_path) == pacs and len(server.requests) == 2


@pytest.mark.parametrize(
    ("body", "cause"), [(b"<!DOCTYPE html>quota", "web page"), (b"other", "hash"), (None, "404")]
)
def test_a_failed_download_says_why_and_where_to_put_the_file(server, pacs, tmp_path, body, cause):
    server.files["/pacs.parquet"] = body
    with pytest.raises(FarfieldError, match=f"{cause}.*by hand and put it at .*pacs.parquet"):
        cells("pacs", tmp_path)
    assert not list((tmp_path / "downloads/pacs").iterdir())


def test_office_home_from_the_hub(server, tmp_path):
    body, repository = hub_parquet(), "datasets/flwrlabs/office-home"
    listing = [{"path": "data/a.parquet", "lfs": {"oid": hashlib.sha256(body).hexdigest()}}]
    server.files[f"/api/{repository}/tree/main/data"] = json.dumps(listing).encode()
    server.files[f"/{repository}/resolve/main/data/a.parquet"] = body
    assert cells("office_home", tmp_path) == {("photo", "horse"), ("sketch", "dog")}


def test_office_home_from_the_users_zip(server, tmp_path, monkeypatch):
    body = zipped("Top/Art/Bed/1.jpg", "Top/Real World/Bed/1.jpg")
    monkeypatch.setattr(public, "OFFICE_HOME", by_hand("office_home", public.OFFICE_HOME, body))
    assert cells("office_home", tmp_path) == {("Art", "Bed"), ("Real World", "Bed")}


def test_office_31_is_fetched_by_hand_and_checked(server, tmp_path, monkeypatch):
    with pytest.raises(FarfieldError, match="domain_adaptation_images.tar.gz by hand"):
        cells("office_31", tmp_path)
    checked = by_hand(
        "office_31", public.OFFICE_31, tarred("dslr/images/mug/1.jpg", "webcam/images/pen/1.jpg")
    )
    with pytest.raises(FarfieldError, match="checksum"):
        cells("office_31", tmp_path)
    monkeypatch.setattr(public, "OFFICE_31", checked)
    assert cells("office_31", tmp_path) == {("dslr", "mug"), ("webcam", "pen")}


def test_office_caltech10_is_checked_by_its_images(server, tmp_path, monkeypatch):
    names = "top/Caltech/mug/1.jpg", "top/dslr/mug/1.jpg"
    monkeypatch.setattr(
        public, "OFFICE_CALTECH10", server.offer(public.OFFICE_CALTECH10, tarred(*names))
    )
    with pytest.raises(FarfieldError, match="2,533 images"):
        cells("office_caltech10", tmp_path)
    digests = "\n".join(sorted(hashlib.sha256(name.encode()).hexdigest() for name in names))
    monkeypatch.setattr(
        public, "OFFICE_CALTECH10_IMAGES", hashlib.sha256(digests.encode()).hexdigest()
    )
    assert cells("office_caltech10", tmp_path) == {("Caltech", "mug"), ("dslr", "mug")}


def test_surf_features(server, tmp_path, monkeypatch):
    monkeypatch.setattr(public, "SURF", [server.offer(d, d.name.encode()) for d in public.SURF])
    folder, _ = locate("office_caltech10_surf", "features", tmp_path, tmp_path)
    assert sorted(file.read_text() for file in folder.iterdir()) == sorted(
        d.name for d in public.SURF
    )


def test_domainnet_keeps_the_protocols_classes(server, tmp_path, monkeypatch):
    domains = [download.name.removesuffix(".zip") for download in public.DOMAINNET]
    bodies = [zipped(f"{domain}/bee/1.jpg", f"{domain}/axe/1.jpg") for domain in domains]
    monkeypatch.setattr(public, "DOMAINNET", list(map(server.offer, public.DOMAINNET, bodies)))
    assert cells("domainnet", tmp_path) == {(domain, "bee") for domain in domains}
    assert sorted(sum(public.TEST_GROUPS["domainnet"], [])) == sorted(domains)


def test_kths_scenarios_are_its_domains(server, tmp_path, monkeypatch):
    actions = [download.name.removesuffix(".zip") for download in public.KTH]
    bodies = [zipped(*(f"person01_{action}_d{n}_uncomp.avi" for n in (1, 4))) for action in actions]
    monkeypatch.setattr(public, "KTH", list(map(server.offer, public.KTH, bodies)))
    assert cells("kth", tmp_path, "videos") == {(d, a) for d in ("d1", "d4") for a in actions}
