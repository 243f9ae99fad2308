import io
import shutil
import tarfile
import zipfile

import pytest

from pipeline.core.errors import FarfieldError
from pipeline.datasets import archives
from pipeline.datasets.sources import open_source

CLEAN = [
    ("art/cat/1.png", "art", "cat"),
    ("art/dog/2.png", "art", "dog"),
    ("real/dog/3.png", "real", "dog"),
]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def listed(path, columns=("path", "domain", "class")):
    manifest = open_source(str(path), "images", path.parent, path.parent / ".cache").manifest()
    return list(manifest[list(columns)].itertuples(index=False, name=None))


@pytest.fixture
def folder(tmp_path):
    return touch(tmp_path / "set", *(path for path, _, _ in CLEAN))


def test_a_folder_as_people_have_it(tmp_path):
    root = touch(
        tmp_path / "set",
        "wrapper/art/Dog/a b.JPG",
        "wrapper/art/cafe\u0301/1.png",
        "wrapper/real/images/dog/2.jpeg",
        "wrapper/real/images/caf\u00e9/3.png",
        "wrapper/real/loose.png",
        "wrapper/real/unlabeled/4.png",
        "wrapper/real/.DS_Store",
        "wrapper/art/Dog/._a b.JPG",
        "__MACOSX/wrapper/art/Dog/5.png",
        "wrapper/notes.txt",
    )
    assert sorted(listed(root, ("domain", "class"))) == [
        ("art", "café"), ("art", "dog"),
        ("real", ""), ("real", ""), ("real", "café"), ("real", "dog"),
    ]  # fmt: skip


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_gives_what_its_folder_does(tmp_path, folder, kind):
    assert listed(tmp_path / shutil.make_archive(tmp_path / "packed", kind, folder)) == CLEAN


@pytest.mark.parametrize("name", ["../evil.png", "/evil.png", "a\\..\\..\\evil.png"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    with pytest.raises(FarfieldError, match="outside its folder"):
        listed(tmp_path / "bad.zip")
    assert not list(tmp_path.rglob("evil.png"))


def test_a_link_in_an_archive_leads_nowhere(tmp_path):
    (tmp_path / "outside").mkdir()
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        link = tarfile.TarInfo("art")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("art/cat/1.png"), io.BytesIO())
    assert listed(tmp_path / "bad.tar") == CLEAN[:1]
    assert not list((tmp_path / "outside").iterdir())


def test_an_archive_past_the_limit_is_refused(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 20)
    with pytest.raises(FarfieldError, match="more than the limit"):
        listed(tmp_path / shutil.make_archive(tmp_path / "packed", "zip", folder))


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("path,domain,class\n", "{0},{1},{2}\n"),
        ("\ufeffPath;Domain;Class\r\n", "{0};{1};{2}\r\n;;\r\n"),
        ("My images\n\nlabel\tfile\tdomain\tnote\n", "{2}\t./{0}\t{1}\tfine\n"),
        ('"path", "domain", "class"\n', '"{0}", "{1} ", "{2}"\n\n'),
    ],
)
def test_a_table_as_people_save_it(folder, top, row):
    (folder / "t.csv").write_bytes((top + "".join(row.format(*entry) for entry in CLEAN)).encode())
    assert listed(folder / "t.csv") == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,class\na.png,cat\n", "no header row with the columns path, domain, class"),
        ("path,domain,class\na.png,,cat\n", "line 2: the domain is empty"),
        ("path,domain,class\na.png,art,cat,dog\n", "line 2: more cells"),
        ("path,domain,class\na.png,art,cat\na.png,art,dog\n", "more than one domain or class"),
    ],
)
def test_an_ambiguous_table_names_the_cause(folder, text, message):
    (folder / "t.csv").write_text(text)
    with pytest.raises(FarfieldError, match=message):
        listed(folder / "t.csv")


@pytest.mark.parametrize("first", [0, 1])
def test_list_labels_may_start_at_0_or_1(folder, first):
    (folder / "l.txt").write_text("".join(f"{p} {first + (c == 'dog')}\n" for p, _, c in CLEAN))
    assert listed(folder / "l.txt") == CLEAN


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(FarfieldError, match="digits, pacs"):
        open_source("pax", "images", tmp_path, tmp_path)


def test_the_official_pacs_lists(real_data):
    source = open_source(
        str(real_data / "lists/photo_test_kfold.txt"), "images", real_data, real_data
    )
    assert len(source.entries) == 1670 and len({name for _, _, name in source.entries}) == 7
