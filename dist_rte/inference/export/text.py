"""The formats that hold the entities' vectors as text, and have no way to quote a name."""

import logging

import pyarrow.compute as pc

from dist_rte.inference.export.contents import Contents
from dist_rte.inference.export.files import Files
from dist_rte.inference.tables import as_arrow, as_lines

logger = logging.getLogger(__name__)

# Whatever C, Python or JavaScript takes for white space.
_SPACE = r"\pZ\t-\r\x1c-\x1f\x85"
UNFIT_NAMES = {
    "word2vec": (rf"[{_SPACE}\x00]", "names with white space"),
    "projector": (
        rf"[\t\n\r]|^\x{{feff}}|^[{_SPACE}]+$",
        "names that are blank, or have a tab or a line break",
    ),
}
# Numbers that JavaScript would write in another way, such as 007, +1, 1.50 and 1e3.
_RESPELT = r"^\s*(-?0\d+|\+\d+|-?\d+\.\d*0|\d+[eE]\d+|\d{17,})\s*$"
_WORD2VEC_FILES = {"embedding": "entities.txt", "query": "entities-query.txt"}
_PROJECTOR_CONFIG = b"""embeddings {
  tensor_name: "entities"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""


def write_word2vec(contents: Contents, files: Files) -> None:
    sinks = {name: files.open(file) for name, file in _WORD2VEC_FILES.items() if name in contents.layout}
    for name, sink in sinks.items():
        sink.write(f"{contents.entity_count} {contents.layout[name].shape[1]}\n".encode())
    for part in contents.entities():
        for name, sink in sinks.items():
            sink.write(as_lines([part.names, as_arrow(part.columns[name])], " ", " "))


def write_projector(contents: Contents, files: Files) -> None:
    """Metadata of one column has no header."""
    files.open("projector_config.pbtxt").write(_PROJECTOR_CONFIG)
    vectors, metadata, has_warned = files.open("vectors.tsv"), files.open("metadata.tsv"), False
    for part in contents.entities():
        vectors.write(as_lines([as_arrow(part.columns["embedding"])], "\t", "\t"))
        metadata.write(as_lines([part.names], "\t", "\t"))
        if not has_warned and (respelt := part.names.filter(pc.match_substring_regex(part.names, _RESPELT))):
            has_warned = True
            logger.warning(
                "The file has %r as it is, but the projector shows it as a number", respelt[0].as_py()
            )
