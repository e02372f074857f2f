"""What the name of a file or folder tells: its form, its split, and whether it holds true triples."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

SPLITS = {
    "train": "train",
    "training": "train",
    "trn": "train",
    "valid": "valid",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
    "tst": "test",
}

FORMS = {
    "tsv": "tsv",
    "txt": "tsv",
    "sif": "tsv",
    "del": "tsv",
    "csv": "csv",
    "parquet": "parquet",
    "pq": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "nt": "ntriples",
    "nq": "nquads",
    "ttl": "turtle",
    "rdf": "rdfxml",
    "owl": "rdfxml",
    "obo": "obo",
}
_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "xz": "xz"}
_TAR_ENDINGS = {"tgz": "tar.gz", "tbz": "tar.bz2", "tbz2": "tar.bz2", "txz": "tar.xz"}
SUPPORTED = (
    f"triples are read from .{', .'.join(FORMS)} files (text may be .{', .'.join(_COMPRESSIONS)}), "
    "and from zip and tar archives of them. Save a spreadsheet as CSV, and for another ending give --form"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEVER_DATA = _set_of("py ipynb sh r md rst log yaml yml toml cfg html pdf png jpg svg crc md5 sha256 bak")
_GRAPH_FORMS = _set_of("ntriples nquads turtle rdfxml obo")

_NEGATIVE = _set_of(
    "neg negs negative negatives false tn corrupt corrupted wrong incorrect invalid fake decoys"
)
_POSITIVE = _set_of("pos positive positives true tp")
_HELD_OUT = _set_of("eval evaluation holdout heldout held validate")
_INDUCTIVE = _set_of("inference inductive ind")
_TRIPLES = _set_of("edge edges edgelist triple triples triplets facts links relationships rels interactions")
# These say nothing of what a file holds.
_NEUTRAL = _set_of(
    "data dataset file set split sample samples sampled examples pairs graph kg all part of hard"
)
# These mark a selection or a copy of a split, as in LibKGE's valid_without_unseen.del.
_DERIVED = _set_of("sample subset small mini without unseen filtered all full old backup copy hard")
_DOCUMENTS = _set_of("readme license licence changelog citation notes requirements checksums md5sums")
_NODES = _set_of("node nodes nodelist vertex vertices entities metanodes metaedges vocab vocabulary")
_DESCRIPTIONS = _NODES | _set_of(
    "entity ent ents relation relations rel id ids idx index map maps mapping mappings dict name names label "
    "labels type types text textlong strings description descriptions feature features attributes embeddings "
    "meta metadata info schema stat stats statistics summary config constrain results scores "
    "predictions logs queries candidates"
)
_LINKS = _set_of("to list")
_SIGNS = _set_of("neg negative negatives pos positive positives")
_CONTAINERS = _set_of("set data dataset file graph kg split pairs samples map ids list")
_JOINED = re.compile(
    rf"({'|'.join([*SPLITS, *_HELD_OUT, *_SIGNS, 'node', 'entity', 'id'])})"
    rf"({'|'.join(sorted({*SPLITS, *_TRIPLES, *_SIGNS, *_CONTAINERS}))})"
)
_NON_EDGES = re.compile(rf"\bnon ?(?=({'|'.join(_TRIPLES)})\b)")


class FileName(NamedTuple):
    """The parts of a file's name, in lower case. `Train.tsv.gz` has the stem `train` and the ending `tsv`."""

    stem: str
    form: str | None
    compression: str | None
    ending: str

    @property
    def is_archive(self) -> bool:
        return self.ending in ("zip", "tar")

    @property
    def may_be_data(self) -> bool:
        """False for the endings of scripts, documents, pictures and checksums."""
        return self.ending not in _NEVER_DATA


def split_name(name: str) -> FileName:
    """Take a file's name apart into its stem, its format, its compression and its ending."""
    stem, *endings = name.lower().split(".")
    if endings and endings[-1] in _TAR_ENDINGS:
        endings[-1:] = _TAR_ENDINGS[endings[-1]].split(".")
    compression = _COMPRESSIONS[endings.pop()] if endings and endings[-1] in _COMPRESSIONS else None
    ending = endings.pop() if endings and endings[-1] not in SPLITS else ""
    stem, form = ".".join([stem, *endings]), FORMS.get(ending)
    if form == "tsv" and stem.endswith("2id") and stem.removesuffix("2id") in SPLITS:
        form = "openke"
    return FileName(stem, None if form == "parquet" and compression else form, compression, ending)


@dataclass(frozen=True)
class Meaning:
    """What the words of a file's name say of its content. `posTrainEdges-01.tsv` has pos, train and edges."""

    words: tuple[str, ...]
    form: str | None = None

    @classmethod
    def of(cls, name: str, is_folder: bool = False) -> "Meaning":
        """Find the words in the name of a file or a folder."""
        key, equals, value = name.partition("=")
        if is_folder and equals:  # Hive's folders hold values of columns, which may be any word
            return cls(_words(value) if key.lower() == "split" else ())
        if is_folder:
            return cls(_words(name))
        file_name = split_name(name)
        stem = name[: len(file_name.stem)]
        return cls(_words(stem[: -len("2id")] if file_name.form == "openke" else stem), file_name.form)

    @property
    def splits(self) -> set[str]:
        """Which of train, valid and test the name mentions."""
        return {SPLITS[word] for word in self.words if word in SPLITS}

    @property
    def qualifiers(self) -> set[str]:
        """The words other than those of splits."""
        return set(self.words) - SPLITS.keys()

    @property
    def is_only_a_split(self) -> bool:
        """Whether the name tells only of a split, as `test_data` does and `train_routes` does
        not.
        """
        return bool(self.splits) and self.qualifiers <= _NEUTRAL | _TRIPLES | _POSITIVE

    @property
    def is_named_split(self) -> bool:
        """Whether it is a graph's name and then a split, as `wordnet-train` is, and `nodes_train` is not."""
        return (
            bool(self.splits)
            and self.words[-1] in SPLITS
            and not (self.is_negatives or self.is_nodes_or_document)
        )

    @property
    def is_derived(self) -> bool:
        """Whether a word such as `sample` or `filtered` marks a selection or a copy of a split."""
        return bool(self.qualifiers & _DERIVED)

    @property
    def is_held_out(self) -> bool:
        """Whether the name says that the file is for evaluation, but not if it is valid or test."""
        return bool(self.qualifiers & _HELD_OUT) and not self.splits

    @property
    def is_inductive(self) -> bool:
        """Whether a word such as `inference` marks a split with other entities than train."""
        return bool(self.qualifiers & _INDUCTIVE)

    @property
    def says_triples(self) -> bool:
        """Whether a word such as `edges` or `facts` says that the file holds triples."""
        return bool(self.qualifiers & _TRIPLES)

    @property
    def may_be_negatives(self) -> bool:
        """Whether a word such as `neg` suggests false triples only. `test_pos_neg` has both kinds."""
        mixed = _POSITIVE - {"true"} | {"with", "and", "no", "without"}
        return bool(self.qualifiers & _NEGATIVE) and not self.qualifiers & mixed

    @property
    def is_negatives(self) -> bool:
        """Whether it surely holds false triples: true of `neg_train`, not of `negative_regulation`."""
        is_plain = self.qualifiers <= _NEGATIVE | _NEUTRAL | _TRIPLES | _HELD_OUT | {"true"}
        return self.may_be_negatives and (is_plain or bool(self.splits))

    @property
    def may_be_description(self) -> bool:
        """Whether a word points to a table about entities or relations, or to a document.

        The last such word decides, so `entity_triples` holds triples, and `edge_types` may not.
        """
        subject = self.words[: self.words.index("with")] if "with" in self.words else self.words
        telling = [word for word in subject if word in _TRIPLES or word in _DESCRIPTIONS]
        is_table = bool(telling) and telling[-1] not in _TRIPLES and self.form not in _GRAPH_FORMS
        return is_table or bool(self.qualifiers & _DOCUMENTS)

    @property
    def is_description(self) -> bool:
        """Whether the file surely holds no triples, as with `README` or `entity2id` but not `has_type`."""
        is_plain = self.qualifiers <= _DESCRIPTIONS | _NEUTRAL | _LINKS | {"edge"}
        return self.is_nodes_or_document or (self.may_be_description and is_plain)

    @property
    def is_nodes_or_document(self) -> bool:
        """Whether the name is that of a table of nodes, or of a document such as a README."""
        return self.may_be_description and bool(self.qualifiers & (_NODES | _DOCUMENTS))


def _words(text: str) -> tuple[str, ...]:
    """The lower-case words of a name, split at punctuation, digits and capitals, and in `trainset` too."""
    words: list[str] = []
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", _hash_as_number(text)).lower()
    for word in _NON_EDGES.sub("neg ", spaced).split():
        words += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return tuple(words)


def _hash_as_number(name: str) -> str:
    """The name with 0 in place of the hexadecimal ids that Hugging Face and Spark give to parts."""
    return re.sub(r"(?<=[-_])[0-9a-f]{8}[-0-9a-f]*", "0", name)


def are_numbered_parts(names: Iterable[str]) -> bool:
    """Whether the names differ only in their numbers, as train-0.tsv and train-1.tsv do.

    Versions, folds and sizes, such as train_v1.tsv and train_v2.tsv, are not parts of one whole.
    """
    patterns = {re.sub(r"\d+", "0", _hash_as_number(name).lower()) for name in names}
    words = "|".join([*SPLITS, *_TRIPLES, "part", "shard", "chunk", "data"])
    return len(patterns) == 1 and bool(re.search(rf"({words})[-_.]?0(?![a-z])", patterns.pop()))


def hive_values(folders: Iterable[str]) -> dict[str, str]:
    """The columns that folders such as relation=likes/ stand for."""
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}
