import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from farfield import FarfieldError
from farfield.datasets.feature_files import published_splits, read_features, scale_features
from farfield.datasets.roles import Split
from tests.datasets.test_columns import DETAILS, FEATURES

VALUES, LABELS = np.arange(12.0).reshape(4, 3) + 0.5, np.array([1, 2, 1, 2])


def test_three_formats_give_the_same_features(tmp_path):
    savemat(tmp_path / "a.mat", {"fts": VALUES, "labels": LABELS[:, None] * 1.0})
    np.savez(tmp_path / "b.npz", X=VALUES, y=LABELS)
    rows = (f"{a};{b};{c};{label}\n" for (a, b, c), label in zip(VALUES, LABELS, strict=True))
    (tmp_path / "c.csv").write_text("f1;f2;f3;Label\n" + "".join(rows))
    manifest, values = read_features(tmp_path)
    assert np.array_equal(values, np.tile(VALUES, (3, 1)))
    assert manifest["class"].tolist() == ["1", "2"] * 6
    assert manifest["domain"].tolist() == list("aaaabbbbcccc")


def test_a_decimal_comma_is_named_and_not_guessed(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("f;class\n1,5;x\n")
    with pytest.raises(FarfieldError, match="line 2: '1,5' in column 'f'"):
        read_features(tmp_path)


def test_histograms_are_scaled_as_the_literature_does():
    values = np.random.default_rng(0).integers(1, 9, (6, 4)).astype(float)
    roots = np.sqrt(values[:3] / values[:3].sum(1)[:, None])
    expected = [row / np.linalg.norm(row) for row in (roots - roots.mean(0)) / roots.std(0)]
    assert np.allclose(scale_features(values, np.array(list("aaabbb")), "auto")[:3], expected)


def test_the_published_surf_splits(real_data):
    folder = real_data / "office_caltech10_surf"
    draws = published_splits(folder, read_features(folder)[0], ("amazon", "Caltech10"))
    assert len(draws) == 20
    for split in map(Split, draws):
        assert np.bincount(split.labeled("labeled").labels).tolist() == [3] * 10
        assert np.bincount(split.labeled("source").labels).tolist() == [20] * 10


TABLE = pd.DataFrame(VALUES, columns=["f1", "f2", "f3"]).assign(**{"class": LABELS})


@pytest.mark.parametrize(
    "text",
    [
        TABLE.iloc[:, ::-1].to_csv(index=False),
        TABLE.assign(label=LABELS, class_id=LABELS).to_csv(),
        TABLE.rename_axis("Unnamed: 0").to_csv(),
        TABLE.rename_axis("sample").to_csv(),
        TABLE.to_csv(index=False) + "20,24,28,Total\n",
        "# " + TABLE.astype(float).to_csv(index=False, float_format="%.18e"),
    ],
    ids=["reversed", "numeric labels", "saved twice", "counter", "total", "savetxt"],
)
def test_a_table_of_features_as_people_save_it(tmp_path, text):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text(text)
    manifest, values = read_features(tmp_path)
    assert np.array_equal(values[4:], VALUES) and manifest["class"].tolist() == ["1", "2"] * 4


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: np.savez(f / "A.npz", X=VALUES, y=LABELS), "both hold one domain"),
        (lambda f: TABLE.rename(columns={"f3": "g"}).to_csv(f / "b.csv"), "other columns .*f3, g"),
        (lambda f: savemat(f / "b.mat", {"X": {"fc7": VALUES}, "y": LABELS}), "b.mat: .* struct"),
        (lambda f: (f / "b.mat").write_bytes(b"MATLAB".ljust(124) + b"\0\x02IM"), "with -v7"),
    ],
)
def test_ambiguous_features_name_the_cause(tmp_path, write, message):
    TABLE.to_csv(tmp_path / "a.csv")
    write(tmp_path)
    with pytest.raises(FarfieldError, match=message):
        read_features(tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(FEATURES).add_prefix("f").assign(**DETAILS, **{"class": "x"}),
        pd.DataFrame(FEATURES, columns=["width", "height", "area", "mass"]).assign(
            fold=1, label="x"
        ),
    ],
)
def test_a_width_is_a_feature_among_measurements_but_not_beside_numbered_ones(tmp_path, table):
    for domain in "ab":
        table.to_csv(tmp_path / f"{domain}.csv", index=False)
    assert np.allclose(read_features(tmp_path)[1][:30], FEATURES)
