"""Every setting of a run, declared once: its flag, TOML key, help and validation all come from here.

This package loads before `--help` can answer, so it imports nothing heavy.
"""

from typing import Literal

from pydantic import Field

from dist_rte.settings.data import ReadingSettings, SplitSettings
from dist_rte.settings.growth import GrowthSettings
from dist_rte.settings.section import Section

DEFAULT_DIM = 32
MAX_DIM = 4096


class ModelSettings(Section):
    model: str = "rte-rot"
    """rte-rot (Riemannian TransE after a rotation), rte, transe, transa, htransa, transh, transr, transd,
    toruse, rotate, rescal, distmult, complex, hole, analogy, unstructured, se, sme, sme-bilinear, murp, roth,
    or your own as module:Class. A model may change the defaults of other settings, as rte-rot does."""
    manifold: str | None = None
    """euclidean, spherical, hyperbolic, product-spherical, product-hyperbolic, a signature such as
    H8xS4xE4, or auto, which chooses by short trials. By default the model's own: euclidean for rte-rot."""
    dim: int | None = Field(default=None, ge=1, le=MAX_DIM)
    """Degrees of freedom of an entity. By default 32, or what the signature adds up to."""
    norm: Literal["l1", "l2"] = "l2"
    """The norm of transe, transh, transr, transd, toruse and se."""
    unit_entities: bool = False
    """Keep the entities of transe on the unit sphere."""
    squared: bool = False
    """Score rte-rot by the square of the distance."""
    curvature: float = Field(default=1.0, ge=1e-4, le=1e4)
    """How sharply the spaces of rte-rot curve. Distances are divided by its square root, flat ones too."""
    biases: bool = False
    """Give each entity a bias, which is added to its triples' scores."""
    reciprocal: bool = False
    """Learn an inverse of each relation, which answers the queries for heads."""
    regulariser: Literal["l2", "n3"] = "l2"
    """Penalise the squares, or the cubes, of the flat parameters of each positive triple."""
    regularisation: float = Field(default=0.0, ge=0)
    """The weight of that penalty."""
    margin_policy: Literal["fixed", "transa", "htransa"] = "fixed"
    """Adapt the margin loss of transe or rte to each entity's neighbourhood. htransa adds hierarchy."""
    init_spread: float = Field(default=0.2, gt=0, le=100)
    """Roughly how far from the origin points start. On a sphere they start anywhere."""
    init_distance: float = Field(default=3.0, gt=0, le=1000)
    """Roughly how far from the origin the attraction points of rte start."""
    init_length: float = Field(default=0.3, ge=0, le=100)
    """How far a relation of rte moves entities at the start."""
    init_angle: float = Field(default=180.0, ge=0, le=180)
    """The most degrees by which a relation of rte-rot turns each plane at the start."""
    relation_rate: float = Field(default=1.0, ge=0)
    """A factor on the learning rate, for the lengths, points and shifts of rte-rot."""
    angle_rate: float = Field(default=1.0, ge=0)
    """The same for its angles."""
    stretch_rate: float = Field(default=0.0, ge=0)
    """The same for a stretch of the head along each axis, in flat space. With 0 there is no stretch."""
    bias_rate: float = Field(default=1.0, ge=0)
    """The same for the biases of any model."""


class LossSettings(Section):
    loss: Literal["margin", "softmax", "logistic"] = "softmax"
    """What training minimises. logistic is self-adversarial."""
    margin: float = Field(default=2.0, ge=0)
    """The gap that the margin loss asks for, and the distance at which the logistic loss is undecided."""
    temperature: float = Field(default=0.1, ge=1e-4)
    """Divides distances in the softmax loss, and in the weights that the logistic loss gives negatives."""
    negatives: int = Field(default=64, ge=1, le=4096)
    """Negatives scored for each positive, both sides together."""
    sharing: Literal["chunk", "none"] | None = None
    """Whether a chunk's triples share their negatives. By default they do, from 8 negatives up."""
    chunk_size: int = Field(default=64, ge=1, le=4096)
    """The most triples, all of one relation, in a step."""
    sampler: Literal["uniform", "degree", "relation", "mixed"] = "uniform"
    """Draw negatives uniformly, by degree, from the relation's own heads and tails, or by a mix of the first
    and the last that corrects for their chances."""
    relation_share: float = Field(default=0.35, ge=0, le=0.99)
    """The share of mixed negatives that come from the relation."""
    own_weight: float = Field(default=0.0, ge=0)
    """Also score the entity that a query starts from as a wrong answer, which counts as so many negatives."""
    side_choice: Literal["even", "bernoulli"] = "even"
    """Corrupt heads and tails equally, or more often the side on which a relation has fewer answers."""


class MarginSettings(Section):
    margin_mix: float = Field(default=0.5, ge=0, le=1)
    """An adaptive margin's share that comes from the entity's neighbours, and not from its relations."""
    margin_floor: float = Field(default=0.3, ge=0)
    """The least adaptive margin."""
    margin_refresh_epochs: int | None = Field(default=None, ge=1)
    """Epochs between measurements of the neighbourhoods. By default a fifth of the run, up to 10."""
    angle_penalty: Literal["log-cos", "one-minus-cos"] = "log-cos"
    """How htransa counts the angle between two neighbours."""
    angle_weight: float | None = Field(default=None, ge=0)
    """Its weight. By default 0.2 for log-cos, and 0.5 for one-minus-cos."""


class OptimizerSettings(Section):
    optimizer: Literal["sgd", "adagrad", "adam"] = "adagrad"
    """All are Riemannian, row-wise and sparse."""
    lr: float | None = Field(default=None, gt=0)
    """The learning rate. By default 0.01 for sgd, 0.25 for adagrad and 0.02 for adam."""
    lr_decay: Literal["none", "linear", "cosine"] = "linear"
    """How the rate falls to zero over the epochs."""
    clip: float = Field(default=1.0, gt=0)
    """The largest norm of a row's gradient in sgd."""
    torch_batch: int = Field(default=4096, ge=1)
    """Triples that the torch backend takes in one step, in whole chunks."""
    frozen_epochs: int = Field(default=0, ge=0)
    """Epochs at the start in which relations do not learn."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the starting points, the order of triples and the negatives."""


class StoppingSettings(Section):
    epochs: int = Field(default=100, ge=1)
    """Passes over the training triples."""
    validate_every: int | None = Field(default=None, ge=0)
    """Epochs between validations, the best of which gives the trained model. With 0, the last epoch does.
    By default a tenth of the run, or more if that is under a million triples and a hundred an entity."""
    patience: int = Field(default=5, ge=0)
    """Stop after this many validations without a new best. With 0, never stop early."""


class ValidationSettings(Section):
    select_by: Literal["mrr", "mean-rank", "accuracy"] | None = None
    """What validation measures. By default accuracy if the validation split has labels, and else MRR."""
    valid_triples: int = Field(default=2000, ge=1)
    """The most validation triples to rank."""
    valid_candidates: int = Field(default=200_000, ge=1)
    """In a graph with more entities than this, validation ranks against a sample of them."""


class ResourceSettings(Section):
    workers: int | None = Field(default=None, ge=1, le=4096)
    """Ray actors that share the entity table. By default one, or in a Ray job what the cluster can hold."""
    min_workers: int | None = Field(default=None, ge=1)
    """Go on with as few as this if lost workers are not replaced. By default all are needed."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """Threads of each worker. By default the machine's cores are divided among them; in a Ray job, one."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where steps run."""
    backend: Literal["fused", "torch"] | None = None
    """numba kernels or autograd. By default fused on the CPU."""
    retries: int = Field(default=5, ge=0)
    """Failures in a row, with no new checkpoint between them, that the job recovers from."""
    stall_seconds: float = Field(default=60, ge=1, le=86400)
    """How long a worker or the storage may stay silent, and how long to wait for the cluster to have room."""
    test_triples: int | None = Field(default=None, ge=1)
    """Rank only a sample of this many test triples. By default all are ranked."""


class JobSettings(ResourceSettings):
    partitioning: Literal["stratified", "random"] = "stratified"
    """How triples are dealt to workers."""
    round_rows: int = Field(default=2**20, ge=8192)
    """The most entity rows in a worker's working set."""
    round_triples: int = Field(default=2**21, ge=1, le=2**28)
    """The most triples that a worker trains between two exchanges."""
    prepare_memory_mb: int = Field(default=1024, ge=64)
    """Memory on each machine for preparing the data."""
    checkpoint_every_seconds: float | None = Field(default=None, gt=0)
    """Time between checkpoints. By default 5 minutes, or more if they would take over 4% of the time."""
    checkpoint_every_epochs: int | None = Field(default=None, ge=1)
    """Also take a checkpoint after every so many epochs."""
    keep_checkpoints: int = Field(default=3, ge=2)
    """How many of the latest checkpoints to keep, besides the best."""
    torch_compile: bool = False
    """Compile the torch backend's step, and on a GPU replay it as a CUDA graph. It pays in long runs."""
    tensorboard: bool = False
    """Also log each epoch for TensorBoard, in the run's tensorboard folder."""


class Settings(
    JobSettings,
    GrowthSettings,
    SplitSettings,
    ReadingSettings,
    ValidationSettings,
    StoppingSettings,
    OptimizerSettings,
    MarginSettings,
    LossSettings,
    ModelSettings,
):
    """None means that the value follows from the others, the data or the machine."""


class EvaluationSettings(ReadingSettings, ResourceSettings):
    split: Literal["valid", "test"] = "test"
    """The triples to evaluate on."""
    details: bool = False
    """Also report raw ranks, and figures by side, mapping class and relation."""
    type_constrained: bool = False
    """Also rank among only the entities seen on that side of that relation."""
    drawn_negatives: bool = False
    """Also classify triples against negatives drawn from each relation's own tails."""


# These decide what is learned, or which epoch is best, so a resumed run cannot change them.
FIXED_SECTIONS = (ModelSettings, LossSettings, MarginSettings, OptimizerSettings, ValidationSettings)
