"""`NeuralModel`: a network and its options, behind the ordinary model interface."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Amount, Count, Share, check_options, imported
from receval_nb.common.words import count
from receval_nb.io.files import content_hash
from receval_nb.nn import devices
from receval_nb.nn.encodings import CITATIONS, Encoding, argument_names, places, reads_times
from receval_nb.nn.trainer import Epoch, Trainer, packed, unpacked
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import Checkpoint, ModelInfo, OnEpoch, Validate

_WEIGHTS = "weights.safetensors"
_SET_BY_FIT = ("network", "runs_on", "validated_at", "losses_by_epoch", "warnings")
PRESETS = ("standard", "small", "paper")


class _Stopped(BaseException):
    """Raised to end a `fit` after its first steps, even if a subclass has wrapped code around it."""


class _WithPreset(type):
    """Lays the options that are given over those of the preset, and remembers which they were."""

    def __call__(cls, *arguments: Any, preset: str | None = None, **given: Any) -> Any:
        require_choice("preset", preset or PRESETS[0], PRESETS)
        settings: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            settings = {name: value for name, value in settings.items() if name not in vars(base)}
            settings |= vars(base).get((preset or PRESETS[0]).upper(), {})
        model = super().__call__(**settings | cls.sorted_options(*arguments, **given))  # type: ignore[attr-defined]
        model.preset = preset or PRESETS[0]
        model._called_with = arguments, given | ({"preset": preset} if preset else {})
        return model


@dataclass(kw_only=True)
class NeuralModel(metaclass=_WithPreset):
    """The fields' defaults are the `small` preset. docs/neural-models.md explains each option."""

    TASK: ClassVar[str]
    #: The other presets. A class's own settings, and its own fields' defaults, are laid over those of its bases.
    STANDARD: ClassVar[Mapping[str, Any]] = {}
    PAPER: ClassVar[Mapping[str, Any]] = {}
    #: Under `standard`, validation chooses one of these for each dataset, unless their first option is given.
    CHOICES: ClassVar[Sequence[Mapping[str, Any]]] = ()
    #: What `search: default` tunes.
    SEARCH: ClassVar[Mapping[str, Any]] = {}

    #: What a built-in model states of itself, and how its `paper` preset departs from its authors' settings.
    PUBLISHED: ClassVar[ModelInfo] = ModelInfo()
    PAPER_DEPARTURES: ClassVar[Sequence[str]] = ()
    #: The arguments and options that the class was called with; each model has its own.
    _called_with: ClassVar[tuple[tuple[Any, ...], dict[str, Any]]]

    preset: str = field(default="small", init=False)
    width: Count = 32
    length: Count = 50
    dropout: Share = 0.3
    learning_rate: Amount = 0.003
    anneal: bool = False
    rate_drop: Share = 0.0
    weight_decay: Amount = 0.0
    clip: Amount = 0.0
    batch_size: Count | None = 128
    pieces: Count = 1
    epochs: Count = 60
    patience: Count = 6
    validate_every: Count = 1
    device: str = "auto"
    threads: Count | None = None
    #: The columns of events or users that it reads. It adds a vector for each to its events.
    columns: Sequence[str] = ()
    #: Those of the given options that the constructor of its position encoding names.
    encoding_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def sorted_options(cls, *arguments: Any, **given: Any) -> dict[str, Any]:
        """From what the class was called with, to its fields."""
        own = [each.name for each in fields(cls) if each.init and each.name != "encoding_options"]
        encoding = places(given.get("encoding", "none") if "encoding" in own else "none", native=True).own
        of_encoding = [name for name in argument_names(encoding) if name not in argument_names(Encoding)]
        for name in given:
            require_choice(f"An option of {cls.__name__}", name, [*own, *of_encoding])
        if passed_on := {name: given[name] for name in of_encoding if name in given}:
            given = {name: given[name] for name in own if name in given} | {"encoding_options": passed_on}
        if arguments:
            raise InputError(f"{cls.__name__} takes its options by name, such as epochs=20.")
        # A rate that drops takes the place of a preset's falling one.
        return ({"anneal": False} if given.get("rate_drop") else {}) | given

    def __post_init__(self) -> None:
        check_options(self)
        self.columns = (self.columns,) if isinstance(self.columns, str) else tuple(self.columns)
        devices.require_device_name(self.device)
        if self.anneal and self.rate_drop:
            raise InputError("anneal and rate_drop both set the learning rate. Turn one of them off.")

    @property
    def label(self) -> str:
        """The model's name in messages, and its default name in an experiment."""
        return type(self).__name__

    @property
    def model_info(self) -> ModelInfo:
        """The model's name, citation and departures, under its preset and position encoding."""
        departures = [*self.PUBLISHED.departures, *(self.PAPER_DEPARTURES if self.preset == "paper" else ())]
        cited = [self.PUBLISHED.citation, CITATIONS.get(str(getattr(self, "encoding", "")), "")]
        return replace(self.PUBLISHED, citation="\n\n".join(cited).strip(), departures=departures)

    def configured(self, shared: Mapping[str, Any], options: Mapping[str, Any]) -> Self:
        """A new model, with `shared` options under its own, and further `options` over them."""
        stated = self.stated
        model = type(self)(*self._called_with[0], **{**shared, **stated, **options})
        vars(model).update({name: value for name, value in self._assigned().items() if name not in stated})
        return model

    def choices(self, train: Train | None = None) -> Sequence[Mapping[str, Any]]:
        """The settings that validation has yet to choose among."""
        given = self.stated
        if self.preset != "standard" or not self.CHOICES or next(iter(self.CHOICES[0])) in given:
            return ()
        return [{name: value for name, value in each.items() if name not in given} for each in self.CHOICES]

    def build(self, train: Train) -> nn.Module:
        """Return the network for the data in `train`, on the CPU. It becomes `self.network`."""
        raise NotImplementedError

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        """One epoch's number of steps, and a function that walks through them."""
        raise NotImplementedError

    @property
    def reads_times(self) -> bool:
        """Whether code of the user's asks for the events' times."""
        return reads_times(places(getattr(self, "encoding", "none"), native=True).own)

    @property
    def runs_all_epochs(self) -> bool:
        """Whether validation can neither stop its training nor change its learning rate."""
        has_own_loop = not type(self).fit.__module__.startswith("receval_nb.")
        return self.patience >= self.epochs and not self.rate_drop and not has_own_loop

    def new_encoding(self, kind: type[Encoding], **sizes: int) -> Encoding:
        return kind(**sizes, **({} if kind is Encoding else self.encoding_options))

    def history_length(self, train: Train) -> int:
        """The most events that the network reads."""
        return min(self.length, train.context or self.length)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        """Train, and keep the weights of the epoch that validates best."""
        if train.task != self.TASK:
            kind, protocol = ("next-item", "NextItem") if self.TASK == "ranking" else ("click", "Click")
            raise InputError(f"{self.label} is a {kind} model. Use it with rv.{protocol}.")
        if self.reads_times and (train.time_unit == "position" or (train.rows and train.rows.sequence_times is None)):
            raise InputError(f"{self.label} asks for times, and this data's histories have none. Add them.")
        checkpoint, on_epoch = vars(self).pop("_followers", (None, None))
        with self._with_new_network(train, seed):
            rng = np.random.default_rng(seed)
            objective = self.objective(train, rng)
            trainer = Trainer(self, self.network, objective, rng)
            if vars(self).pop("_stops_early", False):
                self._objective = objective  # the store hashes all that the model then holds
                raise _Stopped(content_hash(memoryview(trainer.first_steps())))
            trainer.run(lambda: validate(self), checkpoint, on_epoch)
        self.validated_at = [epoch for epoch, _ in trainer.curve]
        self.losses_by_epoch = trainer.losses
        self.warnings = []
        if trainer.was_cut_short:
            limit = count(self.epochs, "epoch")
            fact = f"a run was stopped by its limit of {limit}, before its validation score had stalled."
            self.warnings.append(Caution(fact, "Raise epochs.", "training", AT_LIMIT))

    def first_steps(self, train: Train, seed: int) -> str:
        """Start `fit`, and return a hash of the weights after two steps; or nothing, if `fit` has a loop of its own."""

        def stop(candidate: Any) -> float:
            raise _Stopped("")

        self._stops_early = True
        try:
            self.fit(train, seed=seed, validate=stop)
        except _Stopped as stopped:
            return str(stopped)
        return ""

    def follow_with(self, checkpoint: Checkpoint | None, on_epoch: OnEpoch) -> None:
        """Let the next `fit` go on from this checkpoint and keep it up to date, and tell of each epoch."""
        self._followers = checkpoint, on_epoch

    def save(self, folder: Path) -> None:
        """Write the weights, as safetensors."""
        (folder / _WEIGHTS).write_bytes(packed(self.network.state_dict()))

    def load(self, folder: Path, train: Train) -> None:
        """Become the model that was saved, which trained on `train`."""
        with self._with_new_network(train, 0):
            self.network.load_state_dict(unpacked((folder / _WEIGHTS).read_bytes()))
        self.network.eval()

    def cache_key(self) -> object:
        """Sums round differently with the device and the number of threads, whether those were set or left to torch."""
        numerics = [str(torch.get_default_dtype()), devices.matmul_precision()]
        own = {name: value for name, value in vars(self).items() if name != "_called_with"}
        named = [own.get(option) for option in ("loss", "encoding")]  # each may be given as "module:name"
        own["imported"] = [imported(each) for each in named if isinstance(each, str) and ":" in each]
        threads = self.threads or torch.get_num_threads()
        return own | {"threads": threads, "device": devices.hardware_of(self.device), "numerics": numerics}

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Return a context without gradients, which is as repeatable as training."""
        with torch.no_grad(), devices.repeatable(self.runs_on, self.threads):
            yield

    @property
    def stated(self) -> dict[str, Any]:
        """The options that the class was called with, and any that was assigned since."""
        options = [each.name for each in fields(self) if each.init]
        return self._called_with[1] | {name: value for name, value in self._assigned().items() if name in options}

    def _assigned(self) -> dict[str, Any]:
        """Return the attributes that were set since the model was made."""
        arguments, given = self._called_with
        first = vars(type(self)(*arguments, **given))
        own = {name: value for name, value in vars(self).items() if name[0] != "_" and name not in _SET_BY_FIT}
        return {name: value for name, value in own.items() if name not in first or repr(value) != repr(first[name])}

    @contextmanager
    def _with_new_network(self, train: Train, seed: int) -> Iterator[None]:
        self.runs_on = devices.resolved(self.device)
        self._length = self.history_length(train)
        self._query_time, self._user_columns = train.query_time, train.user_columns
        with devices.seeded(self.runs_on, seed), devices.repeatable(self.runs_on, self.threads):
            self.network: Any = self._whole_network(train).to(self.runs_on)
            yield

    def _whole_network(self, train: Train) -> nn.Module:
        return self.build(train)
