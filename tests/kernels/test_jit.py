import pytest

from dist_rte.kernels.jit import source_digest


@pytest.mark.parametrize(
    ("file", "is_shared"),
    [
        ("kernels/metrics.py", True),
        ("kernels/simd/lanes.py", True),
        ("formulas/losses.py", True),
        ("plan.py", True),
        ("triples.py", True),
        ("cli/flags.py", False),
    ],
)
def test_the_cache_is_renamed_by_a_change_to_any_source_that_kernels_share(tmp_path, file, is_shared):
    source = tmp_path / file
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text("WIDTH = 8")
    before = source_digest(tmp_path)
    source.write_text("WIDTH = 16")
    assert (source_digest(tmp_path) != before) == is_shared
