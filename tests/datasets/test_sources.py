import io
import os
import shutil
import sys
import tarfile
import zipfile
from itertools import product

import pytest

from farfield import FarfieldError
from tests import seams
from tests.datasets.seeing import listing_of
from tests.support import needs_links

CLEAN = [
    ("art/cat/1.png", "art", "cat"),
    ("art/dog/2.png", "art", "dog"),
    ("real/dog/3.png", "real", "dog"),
]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(ascii(name))
    return root


def listed(path, columns=("path", "domain", "class")):
    (project := path.parent / ".project").mkdir(exist_ok=True)
    manifest = listing_of(path, project)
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


@pytest.mark.parametrize("name", ["../evil.png", "/evil.png", "C:/evil.png", "a\\..\\..\\evil.png"])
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
    seams.lower_limit(monkeypatch, "unpacked bytes", 20)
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
        (
            "path,class\na.png,cat\n",
            "no header row with the columns path, domain, class; its columns seem to be path, cl",
        ),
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
        listing_of("pax", tmp_path)


def test_the_official_pacs_lists(real_data, tmp_path):
    listing = listing_of(real_data / "lists/photo_test_kfold.txt", tmp_path)
    assert len(listing) == 1670 and listing["class"].nunique() == 7


def tree_of(pattern, domains=("street", "studio")):
    parts = product(domains, ("cat", "dog"), ("train", "test"))
    return {(pattern.format(d=d, c=c, s=s), d, c) for d, c, s in parts}


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    "pattern",
    [
        "{d}/{s}/{c}/1.png",
        "{s}/{d}/{c}/1.png",
        "{d}/{c}/{s}/1.png",
        "{d}/{d}/{c}/{s}.png",
        "{d}/{d}_v2/images/{s}_set/{c}/1.png",
        "{d}/{s}/images/{c}/1.png",
        "data/office/{d}/images/{c}/{s}.png",
        "data/images/{s}/{d}/{c}/1.png",
    ],
)
def test_splits_and_wrappers_are_no_domains_or_classes(tmp_path, pattern, as_list):
    rows = tree_of(pattern)
    root = touch(tmp_path / "set", *(path for path, _, _ in rows))
    (root / "all.txt").write_text("".join(f"{p} {int(c == 'dog')}\n" for p, _, c in rows))
    assert set(listed(root / "all.txt" if as_list else root)) == rows


@pytest.mark.parametrize(
    "expected",
    [
        {"a/train/steam/1.png": "a train", "a/bee/1.png": "a bee", "b/train/1.png": "b train"},
        {
            "a/train/cat/1.png": "a cat",
            "a/query/cat/1.png": "a cat",
            "a/query/elk/1.png": "a elk",
            "b/1.png": "b ",
        },
        {"train/cat/1.png": "train cat", "test/dog/1.png": "test dog"},
        {"a/train/cat/1.png": "a cat", "a/test/1.png": "a ", "b/1.png": "b "},
        {"a/cat/1.png": "a cat", "a/dog/1.png": "a dog", "b/dog/may/1.png": "b dog"},
        {"amazon/images/cat/1.png": "amazon cat", "amazon/images/dog/1.png": "amazon dog"},
    ],
)
def test_folders_that_only_look_like_packaging(tmp_path, expected):
    assert {p: f"{d} {c}" for p, d, c in listed(touch(tmp_path / "set", *expected))} == expected


@needs_links
def test_what_is_left_out_is_named(folder, caplog):
    touch(folder, "art/cat/scan.psd", "art/cat/notes.txt")
    (folder / "night").symlink_to(folder / "unmounted")
    (folder / "art/cat/loop").symlink_to(folder / "art")
    assert listed(folder) == CLEAN
    assert "scan.psd" in caplog.text and "night" in caplog.text and "notes" not in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such name")
def test_a_name_that_is_not_utf8_is_named(folder):
    touch(folder, os.fsdecode(b"art/cat/caf\xe9.png"))
    with pytest.raises(FarfieldError, match=r"not UTF-8: rename art/cat/caf\\xe9.png"):
        listed(folder)


def test_a_zip_from_windows(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "a.zip", "w") as archive:
        archive.writestr("art\\kXfer\\1.png", "x")
    file.write_bytes(file.read_bytes().replace(b"kXfer", b"k\x84fer"))
    assert listed(file, ("domain", "class")) == [("art", "käfer")]


def test_a_damaged_unpacked_copy_is_made_again(tmp_path, folder):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", "zip", folder)
    before = listed(archive, ("path", "sha256"))
    next((tmp_path / ".project").rglob("1.png")).write_text("")
    assert listed(archive, ("path", "sha256")) == before


@pytest.mark.parametrize(
    ("cells", "classes", "warns"),
    [
        (["0", "1.0", "-1"], ["0", "1", ""], False),
        (['"cat"', '"NA"', "nan"], ["cat", "NA", ""], False),
        (['"cat"', '"dog"', "NA"], ["cat", "dog", ""], False),
        (["1", "007", "N/A"], ["1", "007", ""], False),
        (["crack", "None", "#N/A"], ["crack", "None", ""], True),
    ],
)
def test_missing_values_in_a_table(folder, caplog, cells, classes, warns):
    rows = [
        f"{path},{domain},{cell}\n" for (path, domain, _), cell in zip(CLEAN, cells, strict=True)
    ]
    (folder / "t.txt").write_text("image_path,domain,label\n" + "".join(rows))
    assert [name for (name,) in listed(folder / "t.txt", ["class"])] == classes
    assert ("is read as a class" in caplog.text) == warns
