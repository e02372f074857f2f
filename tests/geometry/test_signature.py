import pytest

from dist_rte.errors import InputError
from dist_rte.geometry import parse_manifold


@pytest.mark.parametrize(
    ("text", "dim", "signature", "width"),
    [
        ("euclidean", 7, "E7", 7),
        ("spherical", 1, "S1", 2),
        ("hyperbolic", 8, "H8", 9),
        ("product-spherical", 8, "S4xS4", 10),
        ("product-hyperbolic", 12, "H4xH4xH4", 15),
        ("H8xS4xE4", None, "H8xS4xE4", 18),
        ("h2xe1", 3, "H2xE1", 4),
    ],
)
def test_a_name_or_signature_gives_its_factors(text, dim, signature, width):
    manifold = parse_manifold(text, dim)
    assert (repr(manifold), manifold.width) == (signature, width)


@pytest.mark.parametrize("text", ["", "torus", "H0", "H4x", "xH4", "H-4", "H4 x S4", "H²", "Q4"])
def test_an_unknown_manifold_is_refused_with_the_choices(text):
    with pytest.raises(InputError, match=r"unknown manifold.*product-hyperbolic"):
        parse_manifold(text)


@pytest.mark.parametrize(
    ("text", "dim", "cause"),
    [("product-spherical", 2, "multiple of 4"), ("H4xS4", 9, "dimension 8"), ("E99999", None, "limit")],
)
def test_an_impossible_dimension_is_refused(text, dim, cause):
    with pytest.raises(InputError, match=cause):
        parse_manifold(text, dim)
