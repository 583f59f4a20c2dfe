"""The status that a diff gives an op, and every reason for it. `blame.rules` says when each holds."""

from enum import Enum, StrEnum


class Status(StrEnum):
    """In rising order of concern."""

    SAME = "same"  # It wrote the same bits.
    EXTRA = "extra"  # In one run only. It becomes an origin if what it wrote turns out to matter.
    NOISE = "noise"  # Within tolerance, ignored, or no result.
    UNKNOWN = "unknown"  # The runs do not hold enough to judge it.
    GROWTH = "growth"  # Beyond tolerance, but only by rounding, its own or its inputs'.
    VICTIM = "victim"
    SUSPECT = "suspect"  # It may be at fault, but the evidence does not show that.
    ORIGIN = "origin"

    @property
    def blames(self) -> bool:
        return self in (Status.SUSPECT, Status.ORIGIN)


class Reason(Enum):
    """The rule behind an op's status, in words, and the status that it gives where no fault is upstream."""

    EQUAL = "it left no new difference", Status.SAME
    ONE_RUN_ONLY = "only one run has it, and nothing came of that", Status.EXTRA
    PART_OF_STEP = "it is part of a step, which is compared by what it leaves", Status.EXTRA
    IGNORED = "a rule ignores its output", Status.NOISE
    WITHIN_TOLERANCE = "its output is within tolerance", Status.NOISE
    WITHIN_BASELINES = "its output is within the noise of the baselines", Status.NOISE
    FORGIVEN_BEFORE = "it passes on rounding that was within tolerance", Status.NOISE
    NOT_CAPTURED = "what it wrote was not captured", Status.UNKNOWN
    UNMEASURED = "digests show a difference, but not whether it matters", Status.UNKNOWN
    COPIED = "it copied data that already differed", Status.GROWTH
    ROUNDING = "its own rounding explains its error", Status.GROWTH
    INHERITED = "the error of its inputs explains that of its output", Status.GROWTH
    CANCELLATION = (
        "its error is small beside its inputs, and large only beside a result near zero",
        Status.GROWTH,
    )
    FLIPPED = "it chose integers by values that rounding had moved", Status.GROWTH
    USUAL_GAIN = "its kernel's other launches amplify their inputs' error as much", Status.GROWTH
    AMPLIFIED = (
        "it amplifies its inputs' rounding, but no more than an ill-conditioned step can",
        Status.GROWTH,
    )
    SAME_FUNCTION = "it ran the same instructions on the same scalars", Status.GROWTH
    STEERED = "the host had other data to decide by", Status.GROWTH
    CLEARED_BY_REPLAY = "on A's inputs it gives A's output, but for rounding", Status.GROWTH
    HELD_INPUT = "it was given what an earlier step left different", Status.VICTIM
    AFTER_FAULT = "it was given data that an earlier fault had spoiled", Status.VICTIM
    AFTER_RACE = "a race may have given it other data", Status.VICTIM
    UNMEASURED_INPUT = (
        "its output differs, but so may an input that digests could not measure",
        Status.SUSPECT,
    )
    UNMEASURED_OUTPUT = (
        "digests could not measure its output, and what came of that differs",
        Status.SUSPECT,
    )
    MAYBE_INPUT = "only data that it may not have read explains its error", Status.SUSPECT
    MAYBE_READ = "a later op that went wrong may have read what it left", Status.SUSPECT
    MAYBE_RACE = "it may have raced with another op, which the recording cannot prove", Status.SUSPECT
    IN_FLIGHT = "it was one of the ops under way when one run crashed", Status.SUSPECT
    OTHER_SCALAR = "it was given another scalar, and the slight difference that it left grew", Status.SUSPECT
    DIFFUSE = "its step goes wrong, but holds too many ops to name one", Status.SUSPECT
    BEYOND = (
        "its error is more than its inputs and rounding explain, but noise can do that too",
        Status.SUSPECT,
    )
    FAR_BEYOND = "its error is far more than its inputs and rounding explain", Status.ORIGIN
    FROM_GARBAGE = "it computed a result from memory that nothing had written", Status.ORIGIN
    REPLAYED = "replayed on A's inputs, it does not give A's output", Status.ORIGIN
    STRAY_WRITE = "it wrote to memory that it was not given", Status.ORIGIN
    OTHER_SHAPES = "its arrays are the first to have other shapes", Status.ORIGIN
    OTHER_ACTION = "the runs did other things here, and the host can tell", Status.ORIGIN
    RACE = "nothing orders it and another op that uses the same memory", Status.ORIGIN
    CRASHED = "it crashed in one run only", Status.ORIGIN
    EQUAL_INPUTS = "its inputs were equal, and its error is more than rounding explains", Status.ORIGIN

    def __init__(self, text: str, status: Status) -> None:
        self.text, self.status = text, status
