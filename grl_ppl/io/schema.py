"""The shape of a problem file. What its names refer to is checked when the problem is built."""

from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    SkipValidation,
    Tag,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from grl_ppl.errors import unknown
from grl_ppl.io.tables.interval import Interval
from grl_ppl.model.inputs import Place, PlacedError, distinct
from grl_ppl.model.problem import CouplingName


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{value} is not a number. Give a number.")
    return value


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, Integral) else value


def _as_interval(value: object) -> str:
    return str(Interval.parse(value))


def _text_keys(value: object) -> object:
    """Labels are compared as text, so the keys 1 and "1" are one key given twice."""
    if isinstance(value, Mapping) and value:
        return dict(zip(distinct((), list(value)), value.values(), strict=True))
    return value


def _form_of_nesting(value: object) -> str:
    return "<mapping>" if isinstance(value, Mapping) else "<scalar>"


def _form_of_list(value: object) -> str:
    return "<list>" if hasattr(value, "__iter__") and not isinstance(value, str) else "<scalar>"


type Label = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_as_text),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),  # As an editor reads names.
]
type By[T] = Annotated[dict[Label, T], BeforeValidator(_text_keys)]
type Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]
type Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
type Confidence = Annotated[float, Field(gt=0, lt=1, allow_inf_nan=False)]
type OneOrBy[One, T] = Annotated[
    Annotated[One, Tag("<scalar>")] | Annotated[By[T], Tag("<mapping>")],
    Discriminator(_form_of_nesting),
]
type OneOrLabels[One] = Annotated[
    Annotated[One, Tag("<scalar>")] | Annotated[list[Label], Tag("<list>")],
    Discriminator(_form_of_list),
]
type Length = Annotated[
    str, BeforeValidator(_as_interval), WithJsonSchema({"type": ["string", "number"]})
]
type Count = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_not_boolean)]
type Names = OneOrLabels[Count]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: object) -> object:
        if not isinstance(content, Mapping):
            raise ValueError(f"give keys here, from: {', '.join(cls.model_fields)}.")
        for key in content:
            if key not in cls.model_fields:
                raise PlacedError((str(key),), unknown("key", str(key), list(cls.model_fields)))
        return {key: value for key, value in content.items() if value is not None}


def _list_forms(schema: dict[str, Any], model: Any) -> None:
    schema["anyOf"] = [{"required": [*form], "maxProperties": len(form)} for form in model.forms()]


class _Forms(_Section):
    """Keys of which only certain sets may stand together."""

    noun: ClassVar[str] = "row"
    model_config = ConfigDict(json_schema_extra=_list_forms)

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.model_fields_set not in map(set, self.forms()):
            forms = "; ".join(" and ".join(form) for form in self.forms())
            raise ValueError(f"these keys do not make a {self.noun}. Give exactly one of: {forms}.")
        return self


class Dirichlet(_Forms):
    """Concentrations, given directly or as a mean and a precision."""

    prior: By[Weight] | None = None
    mean: By[Weight] | None = None
    precision: Positive | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        return [("prior",), ("mean", "precision")]


class Row(Dirichlet):
    """Where a pair leads."""

    known: By[Weight] | None = None
    shared: Label | None = None
    to: By[Label] | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        return [*super().forms(), ("known",), ("shared", "to")]


class Opinion(Dirichlet):
    """Which action the expert thinks best in a state."""

    noun: ClassVar[str] = "state's opinion"
    best: Label | None = None
    confidence: Confidence | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        return [*super().forms(), ("best", "confidence"), ("best", "confidence", "precision")]


class Expert(_Section):
    """The opinions, and how they bear on the transitions."""

    opinions: By[Opinion] = {}
    coupling: CouplingName = "per_state"
    temperature: Positive | None = None


class Statement(_Forms):
    """A hard rule, or a claim with a confidence."""

    noun: ClassVar[str] = "statement"
    state: Label | None = None
    action: Label | None = None
    never: Label | None = None
    better: Label | None = None
    likelier: Label | None = None
    than: Label | None = None
    next_state: Label | None = None
    shared: Label | None = None
    outcome: Label | None = None
    between: Annotated[list[Weight], Field(min_length=2, max_length=2)] | None = None
    confidence: Confidence | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together. A plain chain's have no action."""
        pairs, claims = (
            [("state", "action"), ("state",)],
            [("likelier", "than"), ("next_state", "between")],
        )
        soft = [("state", "better", "than"), *(pair + claim for pair in pairs for claim in claims)]
        soft.append(("shared", "outcome", "between"))
        return [("state", "never"), *((*form, "confidence") for form in soft)]


class Statements(_Section):
    """As `Problem.with_statements` takes them."""

    statements: list[Statement]


class Scale(_Section):
    """A log-normal prior."""

    median: Positive | None = None
    spread: Annotated[float, Field(gt=0, le=5)] | None = None


class TableFile(_Section):
    """A table, relative to the problem file, and how to read it where that is in doubt."""

    file: str | None = None
    columns: By[Label | None] = {}
    sheet: Label | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    interval: Length | None = None
    rows: Literal["changes", "visits", "steps"] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None


class Choices(TableFile):
    """An expert's recorded decisions, and how noisy they are."""

    counts: By[By[Weight]] | None = None
    scale: (
        Annotated[
            Annotated[Positive, Tag("<scalar>")] | Annotated[Scale, Tag("<mapping>")],
            Discriminator(_form_of_nesting),
        ]
        | None
    ) = None


class PairReward(_Forms):
    """The prior of one pair's reward."""

    noun: ClassVar[str] = "prior"
    mean: Number | None = None
    sd: Positive | None = None
    noise: Positive | None = None
    dof: Positive | None = None
    ones: Positive | None = None
    zeros: Positive | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        extras = (), ("noise",), ("dof",), ("noise", "dof")
        return [*(("mean", "sd", *extra) for extra in extras), ("ones", "zeros")]


class Feature(_Section):
    """A feature's values, and the prior of its weight."""

    mean: Number
    sd: Positive
    values: By[OneOrBy[Number, Number]]


class ArrayFeature(Feature):
    """As `Problem.with_unknown_rewards` takes one."""

    truth: Number | None = None


class UnknownRewards[Priors](_Section):
    """What adds to the known rewards."""

    pairs: By[Priors] = {}
    features: By[Feature] = {}
    noise: Positive | None = None


class Truth[Outcomes](_Section):
    """The world to simulate."""

    transitions: By[Outcomes] = {}
    shared: By[By[Weight]] = {}
    rewards: By[OneOrBy[Number, Number]] = {}
    weights: By[Number] = {}


class ProblemFile[Rows, Rewards, Outcomes, Priors](_Section):
    """A decision process, priors over it, an expert's opinions, and a log."""

    # The type parameters are what stands under a state's name, with or without actions.

    states: Names
    actions: Names | None = None
    discount: Number | None = None
    start: OneOrBy[Label, Weight] | None = None
    terminal: OneOrLabels[Label] = []
    step_limit: Count | None = None
    interval: Length | None = None
    rewards: By[Rewards] | None = None
    costs: By[Rewards] | None = None
    unknown_rewards: UnknownRewards[Priors] | None = None
    unknown_costs: UnknownRewards[Priors] | None = None
    prior: Positive | None = None
    transitions: By[Rows] | None = None
    shared: By[Dirichlet] = {}
    expert: Expert | None = None
    statements: list[SkipValidation[Statement]] = []
    choices: Choices | None = None
    truth: Truth[Outcomes] | None = None
    log: (
        Annotated[
            Annotated[str, Tag("<scalar>")] | Annotated[TableFile, Tag("<mapping>")],
            Discriminator(_form_of_nesting),
        ]
        | None
    ) = None


ChainFile = ProblemFile[Row, OneOrBy[Number, Number], By[Weight], PairReward]
ProcessFile = ProblemFile[
    By[Row], OneOrBy[Number, OneOrBy[Number, Number]], By[By[Weight]], By[PairReward]
]


def validated[Model: BaseModel](model: type[Model], content: object, place: Place = ()) -> Model:
    """Check `content` against `model`, and report the first fault with its place."""
    try:
        return model.model_validate(content)
    except ValidationError as errors:
        error = errors.errors()[0]
        path = tuple(part for part in error["loc"] if part not in _NOT_KEYS)
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, PlacedError):
            raise PlacedError(place + path + cause.place, cause.message) from None
        raise PlacedError(place + path, str(cause) if cause else _explain(error)) from None


_NOT_KEYS = {"<scalar>", "<mapping>", "<list>", "[key]"}
_REMEDIES = {
    "float_parsing": "Give a number, with a point for decimals.",
    "float_type": "Give a number.",
    "finite_number": "Give a finite number.",
    "int_parsing": "Give a whole number or, for names, a list in square brackets.",
    "dict_type": "Give names with their values, as in {name: value}.",
    "list_type": "Give a list.",
    "too_short": "Give two numbers, as in [0.2, 0.4].",
    "too_long": "Give two numbers, as in [0.2, 0.4].",
    "string_type": "Give a name.",
    "string_too_short": "Give a name.",
}


def _explain(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "this key is missing. Add it."
    given = "an empty value" if error["input"] is None else f"{error['input']!r:.60}"
    remedy = _REMEDIES.get(error["type"], error["msg"].replace("Input should", "It should") + ".")
    return f"{given} cannot be used here. {remedy}"


def parse(content: object) -> ProblemFile[Any, Any, Any, Any]:
    """Check a problem file's content. `$schema` is there for an editor."""
    if isinstance(content, Mapping):
        content = {key: value for key, value in content.items() if key != "$schema"}
    has_actions = isinstance(content, Mapping) and content.get("actions") is not None
    return validated(ProcessFile if has_actions else ChainFile, content)
