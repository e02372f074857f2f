"""Manifolds by name, or by a signature such as H8xS4xE4."""

import re

from dist_rte.errors import InputError
from dist_rte.geometry.euclidean import Euclidean
from dist_rte.geometry.hyperboloid import Hyperboloid
from dist_rte.geometry.product import Product
from dist_rte.geometry.space import Space
from dist_rte.geometry.sphere import Sphere
from dist_rte.settings import DEFAULT_DIM, MAX_DIM

SPACES: dict[str, type[Space]] = {"euclidean": Euclidean, "spherical": Sphere, "hyperbolic": Hyperboloid}
PRODUCTS: dict[str, type[Space]] = {"product-spherical": Sphere, "product-hyperbolic": Hyperboloid}
FACTOR_DIM = 4


def parse_manifold(text: str, dim: int | None = None) -> Product:
    """A signature brings its own dimension, which `dim` must match if it is given."""
    if text in SPACES:
        return Product(SPACES[text](dim or DEFAULT_DIM))
    if text in PRODUCTS:
        copies, rest = divmod(dim or DEFAULT_DIM, FACTOR_DIM)
        if rest:
            raise InputError(f"{text} needs a dim that is a multiple of {FACTOR_DIM}, not {dim}")
        return Product(*[PRODUCTS[text](FACTOR_DIM)] * copies)

    by_letter = {space.letter: space for space in SPACES.values()}
    terms = text.upper().split("X")
    if not all(term[:1] in by_letter and re.fullmatch(r"[1-9][0-9]{0,8}", term[1:]) for term in terms):
        names = ", ".join([*SPACES, *PRODUCTS])
        raise InputError(f"unknown manifold {text!r}: use one of {names}, or a signature such as H8xS4xE4")
    manifold = Product(*(by_letter[term[0]](int(term[1:])) for term in terms))
    if dim not in (None, manifold.dim):
        raise InputError(f"manifold {text} has dimension {manifold.dim}, but dim is {dim}")
    if manifold.dim > MAX_DIM:
        raise InputError(f"manifold {text} has dimension {manifold.dim}, and the limit is {MAX_DIM}")
    return manifold
