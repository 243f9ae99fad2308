import numpy as np
import pytest
from scipy.io import savemat

from pipeline.core.errors import FarfieldError
from pipeline.datasets.feature_files import published_splits, read_features, scale_features
from pipeline.datasets.roles import Split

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
