"""How an option is declared: as a field of a group, made by `option`."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from enum import Flag, StrEnum, auto
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

from vstrt.errors import UsageError, nearest
from vstrt.options.kinds import TIME, Expected, Kind

type FrontEnd = Literal["RIFE", "Upscale", "Enhance", "Model", "Deinterlace", "process", "command"]
type Typed = bool | str | list[str]
"""What a flag is given: a switch's state, a text, or the texts of a repeated flag."""

FILTERS: tuple[FrontEnd, ...] = ("RIFE", "Upscale", "Enhance", "Model", "Deinterlace")
COMMAND: tuple[FrontEnd, ...] = ("command",)
EVERYWHERE: tuple[FrontEnd, ...] = (*FILTERS, "process", "command")
CONVERTING: tuple[FrontEnd, ...] = ("RIFE", "Upscale", "Enhance", "process", "command")
"""Those that take a clip's pictures to RGB and back, by its colour tags."""


class Topic(StrEnum):
    """The headings of `--help` and of docs/options.md, in their order."""

    RECIPES = "Recipes"
    MODELS = "Models and size"
    MOTION = "Interpolation"
    SOURCE = "The source"
    ENCODING = "Encoding"
    TRACKS = "Other tracks"
    JOB = "Files and long jobs"
    RUNNING = "Running the models"
    FILTERS = "Only in VapourSynth"


class Tag(Flag):
    """What an option concerns, so that it can be left out where it has no use."""

    NONE = 0
    TIME = auto()
    """It means nothing to a still image."""
    ENCODING = auto()
    """In a folder of clips and stills, it is for the clips."""
    WHOLE_RUN = auto()
    """`compare`, which tries a few moments, does not take it."""
    STREAM = auto()
    """It needs a stream of frames, so a function that makes one picture does not take it."""
    INTERPOLATOR = auto()
    """`compare` does not give it to an upscaler."""
    UPSCALER = auto()
    """`compare` does not give it to an interpolator."""


@dataclass(frozen=True)
class Option:
    """One declaration, from which the keyword, the flag, the filters' argument and the reference are made."""

    default: Any
    kind: Kind
    help: str
    _: KW_ONLY
    shapes: bool = True
    """Whether another value can give another output. A job is resumed only if all such options are unchanged."""
    front_ends: Collection[FrontEnd] = ()
    tags: Tag = Tag.NONE
    topic: Topic | None = None
    place: int | Mapping[FrontEnd, int] | None = None
    """Its rank among a filter's arguments, which scripts may pass by position. Those with none come last."""
    planned: bool = False
    """Unless it is given, it stays None, and `convert` chooses. The default holds where nothing chooses."""
    one_of: str = ""
    """Names a choice between several options, such as the rate. At most one of them may be given."""
    name: str = ""
    spelling: str = ""
    """The flag's name, where it is not the option's."""

    @property
    def flag(self) -> str:
        return "--" + (self.spelling or self.name).replace("_", "-")

    @property
    def negated_flag(self) -> str:
        return "--no" + self.flag[1:]

    @property
    def shown_default(self) -> str:
        """As a user would type it; empty if there is none."""
        if isinstance(self.default, tuple | dict):
            return ",".join(map(str, self.default))
        return "" if self.default is None or self.planned else str(self.default)

    def checked(self, value: Any) -> Any:
        """A Python value in its normal form. None means the default."""
        if value is None:
            return None if self.planned else self.default
        try:
            return self.kind.check(value)
        except Expected as expected:
            raise UsageError(f"{self.name} must be {expected}, not {value!r}") from None

    def parsed(self, typed: Typed, where: str = "") -> Any:
        """What its flag was given, as a value in its normal form. Errors name `where`, or else the flag."""
        if isinstance(typed, bool) != (self.kind.metavar is None):
            raise UsageError(f"{where} must be {'a value' if self.kind.metavar else 'true or false'}, not {typed!r}")
        return typed if isinstance(typed, bool) else parsed(self.kind, typed, where or self.flag)

    def typed(self, value: Any) -> Typed:
        """A value from Python or TOML, as its flag would be given it."""
        if isinstance(value, Mapping):
            value = [f"{name}={each}" for name, each in value.items()]
        if isinstance(value, Fraction) and self.kind is TIME:
            value = f"{float(value):.9f}"
        if isinstance(value, bool) or (self.kind.metavar is None and value in (0, 1)):
            return bool(value)
        texts = list(map(str, value if isinstance(value, list | tuple) else [value]))
        return texts if self.kind.repeats else self.kind.joint.join(texts)

    def words(self, typed: Typed) -> list[str]:
        """The words of a command line that give it so."""
        if isinstance(typed, bool):
            return [self.flag if typed else self.negated_flag]
        return [word for text in ([typed] if isinstance(typed, str) else typed) for word in (self.flag, text)]


def parsed(kind: Kind, given: str | list[str], flag: str) -> Any:
    """A flag's text, or the texts of a repeated one, as a value in its normal form."""
    try:
        return kind.check(kind.parse(given) if isinstance(given, str) else list(map(kind.parse, given)))
    except Expected as expected:
        shown = given if isinstance(given, str) else " ".join(given)
        raise UsageError(f"{flag} must be {expected}, not {shown!r}") from None


def option(default: Any, kind: Kind, text: str, *, only: Collection[FrontEnd] = (), **about: Any) -> Any:
    """A field of a `Group`; `about` has the other fields of `Option`.

    It has the group's tags, and the group's front ends and topic unless `only` and `topic` name others.
    """
    declared = Option(default, kind, text, front_ends=only, **about)
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata={"option": declared})
    return field(default=declared.checked(None), metadata={"option": declared})


@dataclass(frozen=True, kw_only=True)
class Group:
    """Options that belong together, checked as they are set. Each field is an `option`, or another group."""

    FRONT_ENDS: ClassVar[Collection[FrontEnd]] = EVERYWHERE
    TOPIC: ClassVar[Topic] = Topic.MODELS
    TAGS: ClassVar[Tag] = Tag.NONE

    def __post_init__(self) -> None:
        for each in self._fields():
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    @classmethod
    def _fields(cls) -> Iterator[Option]:
        for each in fields(cls):
            if each.name not in cls._inner():
                declared: Option = each.metadata["option"]
                yield cls._adopted(each.name, declared)

    @classmethod
    def _adopted(cls, name: str, it: Option) -> Option:
        ends, topic = it.front_ends or cls.FRONT_ENDS, it.topic or cls.TOPIC
        return replace(it, name=name, front_ends=ends, topic=topic, tags=it.tags | cls.TAGS)

    @classmethod
    def _inner(cls) -> dict[str, type["Group"]]:
        return {it.name: it.type for it in fields(cls) if isinstance(it.type, type) and issubclass(it.type, Group)}

    @classmethod
    def own_options(cls) -> list[Option]:
        return list(cls._fields())

    @classmethod
    def groups(cls) -> list[type["Group"]]:
        """This group and those within it."""
        return [cls, *(group for inner in cls._inner().values() for group in inner.groups())]

    @classmethod
    def declared(cls, front_end: FrontEnd) -> list[Option]:
        """The options that a front end takes, with those of the groups within, topic by topic."""
        taken = [each for group in cls.groups() for each in group.own_options() if front_end in each.front_ends]
        return [each for topic in Topic for each in taken if each.topic == topic]

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        """The group and those within, from one flat mapping. Names that are not theirs are passed over."""
        chosen = [each for each in cls.declared("command") if each.one_of and given.get(each.name)]
        for one, other in itertools.combinations(chosen, 2):
            if one.one_of == other.one_of:
                raise UsageError(f"give {one.name} or {other.name}, not both")
        own = {each.name: given.get(each.name) for each in cls._fields()}
        return cls(**own, **{name: inner.build(given) for name, inner in cls._inner().items()})

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any], front_end: FrontEnd, taker: str) -> Self:
        """As `build`, but a name that the front end does not take is refused, in the name of `taker`."""
        known = [each.name for each in cls.declared(front_end)]
        for name in sorted(given.keys() - set(known)):
            hint = nearest(name, known) or f"it takes {', '.join(known)}"
            raise UsageError(f"{taker} has no option {name}; {hint}")
        return cls.build(given)

    @classmethod
    def tagged(cls, tags: Tag) -> set[str]:
        """The names of the options that have any of these tags, with those of the groups within."""
        return {each.name for group in cls.groups() for each in group.own_options() if each.tags & tags}

    def without(self, names: Collection[str]) -> Self:
        """With these options at their defaults, in the groups within too."""
        own = {each.name: each.default for each in self._fields() if each.name in names}
        return replace(self, **own, **{name: getattr(self, name).without(names) for name in self._inner()})

    def values(self) -> dict[str, Any]:
        """Every option's value by name, with those of the groups within."""
        own = {each.name: getattr(self, each.name) for each in self.own_options()}
        return own | {key: value for name in self._inner() for key, value in getattr(self, name).values().items()}
