"""The names that the field gives to the relations of a hierarchy."""

import re

RDFS_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
# In the rows of a hierarchy, the tails of these relations are the labels of their heads, as literals.
LABEL_RELATIONS = (RDFS_LABEL, "http://www.w3.org/2004/02/skos/core#prefLabel")

# These are short names. p279 is Wikidata's "subclass of", and 116680003 is SNOMED CT's "is a".
_USUAL_UP = (
    "isa subclassof issubclassof subtypeof kindof isakindof hypernym hashypernym hyponymof instancehypernym "
    "broader broadertransitive p279 116680003"
)
_USUAL_DOWN = (
    "inverseisa superclassof hassubclass hassubtype hyponym hashyponym hypernymof instancehyponym "
    "narrower narrowertransitive"
)
# These point downwards too, but need not mean "is a".
_OTHER_DOWN = "child children haschild parentof isparentof ancestorof haspart contains includes subsumes"
_USUAL = {*_USUAL_UP.split(), *_USUAL_DOWN.split()}
_POINTING_DOWN = {*_USUAL_DOWN.split(), *_OTHER_DOWN.split()}


def short_name(relation: str) -> str:
    """Return the letters and digits of a name's last part: `rdfs:subClassOf` gives `subclassof`."""
    return re.sub(r"[\W_]", "", re.split("[/#:]", relation)[-1]).lower()


def is_usual(relation: str) -> bool:
    """Return whether a relation has one of the usual names of "is a", in either direction."""
    return short_name(relation) in _USUAL


def points_down(relation: str) -> bool:
    """Return whether a relation's name says that its head is the parent, as `has_child` does."""
    return short_name(relation) in _POINTING_DOWN
