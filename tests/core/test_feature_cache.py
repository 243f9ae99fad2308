"""A damaged feature cache."""

import numpy as np

from farfield.core.feature_cache import FeatureCache


def test_no_damaged_byte_stops_the_feature_cache_or_changes_a_vector(tmp_path):
    cache, vectors = FeatureCache(tmp_path), {f"k{n}": np.full(3, n, "f4") for n in range(4)}
    cache.write(vectors)
    sound = cache.file.read_bytes()
    for place in np.flatnonzero(np.frombuffer(sound, "u1"))[::23].tolist() + list(range(16, 24)):
        cache.file.write_bytes(sound[:place] + bytes([sound[place] ^ 0x83]) + sound[place + 1 :])
        for _ in range(2):
            found = cache.read(list(vectors))
            assert all(np.array_equal(found[key], vectors[key]) for key in found), place
            cache.write({key: vectors[key] for key in vectors.keys() - found.keys()})
        assert len(cache.read(list(vectors))) == 4, place
