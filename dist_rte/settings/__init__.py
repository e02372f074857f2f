"""Every setting of a run, declared once: its flag, TOML key, help and validation all come from here.

A field's default holds unless the model has its own: `settings.defaults` gives the order of precedence.
This package loads before `--help` can answer, so it imports nothing heavy.
"""

import os
from typing import Literal

from pydantic import Field, field_validator

from dist_rte.settings.data import HierarchySettings, ReadingSettings, SplitSettings
from dist_rte.settings.models import DEFAULT_DIM as DEFAULT_DIM
from dist_rte.settings.models import MAX_DIM as MAX_DIM
from dist_rte.settings.models import ModelSettings as ModelSettings
from dist_rte.settings.section import Section

# Which of `margin` and `temperature` each loss reads. A run refuses the other, and `tune` does not search it.
SETTINGS_OF_LOSS = {"margin": {"margin"}, "softmax": {"temperature"}, "logistic": {"margin", "temperature"}}


class LossSettings(Section):
    """The loss function, and how its negatives are drawn."""

    loss: Literal["margin", "softmax", "logistic"] = "softmax"
    """The loss function. logistic is the self-adversarial loss."""
    margin: float = Field(default=2.0, ge=0)
    """In the margin loss, how much nearer a positive must be than a negative. In the logistic loss, the
    distance at which a triple is as likely true as false."""
    temperature: float = Field(default=0.1, ge=1e-4)
    """Divides the distances in the softmax loss, and in the weights that the logistic loss gives to
    negatives. It also scales the logQ correction."""
    negatives: int = Field(default=64, ge=1, le=4096)
    """The number of negatives scored for each positive, for heads and tails together."""
    sharing: Literal["chunk", "none"] | None = None
    """Whether the triples of a chunk share their negatives (chunk) or each has its own (none). With fewer
    than 8 negatives the default is none."""
    chunk_size: int = Field(default=64, ge=1, le=4096)
    """The most triples in a chunk, which is a mini-batch of one relation."""
    sampler: Literal["uniform", "degree", "relation", "mixed"] = "uniform"
    """How negatives are drawn: uniformly, in proportion to degree, from the relation's own heads and tails,
    or as a mix of uniform and relation with a logQ correction."""
    relation_share: float = Field(default=0.35, ge=0, le=0.99)
    """The share of negatives that the mixed sampler draws from the relation's own heads and tails."""
    hard_share: float = Field(default=0.0, ge=0, le=0.99)
    """The share of the sampler's negatives that are replaced by hard ones: wrong answers two edges away from
    the true one."""
    own_weight: float = Field(default=0.0, ge=0)
    """Add the self-negative, (h, r, h) or (t, r, t), with the weight of this many negatives."""
    side_choice: Literal["even", "bernoulli"] = "even"
    """Corrupt heads and tails equally often (even), or more often the side on which a relation has fewer
    answers (bernoulli)."""


class MarginSettings(Section):
    """The adaptive margins of TransA and hTransA."""

    margin_mix: float = Field(default=0.5, ge=0, le=1)
    """The share of an adaptive margin that comes from the entity's neighbours. The rest comes from its
    relations."""
    margin_floor: float = Field(default=0.3, ge=0)
    """The smallest adaptive margin."""
    margin_refresh_epochs: int | None = Field(default=None, ge=1)
    """Epochs between updates of the adaptive margins. In a run of under 50 epochs, the default is a fifth of
    the run."""
    angle_penalty: Literal["log-cos", "one-minus-cos"] = "log-cos"
    """How the htransa margin policy penalises the angle between two neighbours."""
    angle_weight: float | None = Field(default=None, ge=0)
    """The weight of the angle penalty. With one-minus-cos the default is 0.5."""


class OptimizerSettings(Section):
    """The optimizer, its learning rate, and the random seed."""

    optimizer: Literal["sgd", "adagrad", "adam"] = "adagrad"
    """The optimizer. Each is Riemannian, and updates only the rows that a step uses."""
    lr: float | None = Field(default=None, gt=0)
    """The learning rate. Unless the model has its own, it is 0.01 for sgd, 0.25 for adagrad and 0.02 for
    adam."""
    lr_decay: Literal["none", "linear", "cosine"] = "linear"
    """How the learning rate falls to zero over the epochs."""
    clip: float = Field(default=1.0, gt=0)
    """The sgd optimizer clips each row's gradient to this norm."""
    torch_batch: int = Field(default=4096, ge=1)
    """The number of triples in one step of the torch backend, rounded to whole chunks."""
    frozen_epochs: int = Field(default=0, ge=0)
    """The number of epochs at the start in which only entities learn, and relations do not."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """The random seed of the initial embeddings, the order of the triples and the negatives."""


class StoppingSettings(Section):
    """How long to train. A resumed run may change these."""

    epochs: int = Field(default=100, ge=1)
    """The number of passes over the training triples."""
    validate_every: int | None = Field(default=None, ge=0)
    """Epochs between validations. The best validated epoch becomes the trained model; with 0, the last epoch
    does. By default a tenth of the run, but at least 1,000,000 + 100 × entities triples are trained between
    validations."""
    patience: int = Field(default=5, ge=0)
    """Stop after this many validations without a new best. With 0, never stop early."""


class ValidationSettings(Section):
    """How the best epoch is chosen."""

    select_by: Literal["mrr", "mean-rank", "accuracy"] | None = None
    """The validation metric that picks the best epoch. By default accuracy if the validation split has
    labels, and otherwise mrr."""
    valid_triples: int = Field(default=2000, ge=1)
    """The most validation triples to rank."""
    valid_candidates: int = Field(default=200_000, ge=1)
    """In a graph with more entities than this, validation ranks against a sample of them."""


class GrowthSettings(Section):
    """Warm starts, in which training begins from the parameters of another run."""

    init_from: str | None = Field(default=None, min_length=1)
    """Start from a trained run. Entities and relations that it has keep their values, and new entities start
    near their neighbours. The model is that of the old run, and so by default are the loss and the
    optimizer."""
    freeze_old: bool = False
    """With init-from, train only the entities and relations that the old run does not have."""

    @field_validator("init_from", mode="before")
    @classmethod
    def _as_text(cls, run: object) -> object:
        return os.fspath(run) if isinstance(run, os.PathLike) else run


class ResourceSettings(Section):
    """The processes, threads and device that a job uses, and how it handles failures."""

    workers: int | None = Field(default=None, ge=1, le=4096)
    """The number of worker processes (Ray actors) that share the entity table. By default one, or in a Ray
    job as many as the cluster can hold."""
    min_workers: int | None = Field(default=None, ge=1)
    """Continue with as few workers as this if lost ones are not replaced. By default all are needed."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """Hogwild threads of each worker. By default the machine's cores are divided among the workers; in a
    Ray job, each has one."""
    device: Literal["cpu", "cuda"] = "cpu"
    """The device that computes."""
    backend: Literal["fused", "torch"] | None = None
    """Compute with fused numba kernels, or with torch. By default fused, if the model has a kernel and the
    device is the CPU."""
    retries: int = Field(default=5, ge=0)
    """How many failures in a row, with no new checkpoint between them, the job recovers from."""
    stall_seconds: float = Field(default=60, ge=1, le=86400)
    """How long a worker or the storage may stay silent, and how long to wait for the cluster to have room."""
    test_triples: int | None = Field(default=None, ge=1)
    """Rank only a sample of this many test triples, or the ancestors of this many entities of a hierarchy. By
    default all are ranked, unless the hierarchy is very large."""


class JobSettings(ResourceSettings):
    """How a training job divides its work and saves it. A resumed run may change these."""

    partitioning: Literal["stratified", "random"] = "stratified"
    """How the triples are divided among the workers."""
    round_rows: int = Field(default=2**20, ge=8192)
    """The most entity rows that a worker uses in one round."""
    round_triples: int = Field(default=2**21, ge=1, le=2**28)
    """The most triples that a worker trains in one round, after which workers exchange rows."""
    prepare_memory_mb: int = Field(default=1024, ge=64)
    """Memory on each machine for preparing the data."""
    checkpoint_every_seconds: float | None = Field(default=None, gt=0)
    """Time between checkpoints. By default 5 minutes, or more if they would take over 4% of the time."""
    checkpoint_every_epochs: int | None = Field(default=None, ge=1)
    """Also take a checkpoint after every so many epochs."""
    keep_checkpoints: int = Field(default=3, ge=2)
    """How many of the latest checkpoints to keep, besides the best."""
    torch_compile: bool = False
    """Compile the torch backend's step, and on a GPU replay it as a CUDA graph. This speeds up long runs."""
    tensorboard: bool = False
    """Also log each epoch for TensorBoard, in the run's tensorboard folder."""


class Settings(
    JobSettings,
    GrowthSettings,
    SplitSettings,
    HierarchySettings,
    ReadingSettings,
    ValidationSettings,
    StoppingSettings,
    OptimizerSettings,
    MarginSettings,
    LossSettings,
    ModelSettings,
):
    """All settings of training. A value of None follows from the others, the data or the machine."""


class EvaluationSettings(ReadingSettings, ResourceSettings):
    """The settings of `dist-rte evaluate`."""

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
