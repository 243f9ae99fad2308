from hypothesis import given
from hypothesis import strategies as st

from farfield.datasets.tag_cells import split_cells


@given(
    st.lists(st.sets(st.sampled_from(["a", "b c", "d-e", "ö"]), min_size=1), min_size=1),
    st.sampled_from([";", "; ", "|", ",", ", ", " "]),
)
def test_known_tags_come_back_whatever_joins_them(sets, separator):
    cells = [separator.join(sorted(tags)) for tags in sets]
    found = split_cells("table", cells, ["a", "b c", "d-e", "ö"])
    assert [set(found[cell]) for cell in cells] == sets
