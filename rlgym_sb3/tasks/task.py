"""A Rocket League match as data."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from rlgym.api import RLGym, TransitionEngine

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import Whole
from rlgym_sb3.game.team_sizes import TeamSize, name_of, plainest_form, read_shapes
from rlgym_sb3.tasks.actions import Action
from rlgym_sb3.tasks.ends import End, Game
from rlgym_sb3.tasks.from_rlgym import settings_of_components, settings_of_env
from rlgym_sb3.tasks.observations import Observation, Padded, with_reflection
from rlgym_sb3.tasks.part import Model
from rlgym_sb3.tasks.reading import read_labelled, read_parts
from rlgym_sb3.tasks.rewards import Reward
from rlgym_sb3.tasks.rules import Mutators, read_hitboxes
from rlgym_sb3.tasks.saving import save_task
from rlgym_sb3.tasks.starts import Start, States
from rlgym_sb3.tasks.to_rlgym import to_rlgym

LONGEST_TICK_SKIP = 1200


def _read_action(written: Any) -> Action:
    parts = read_parts(Action, written)
    if len(parts) != 1:
        raise ValueError(f"should be one of {', '.join(Action.members())}")
    return parts[0]


def _read_mutators(written: Any) -> Any:
    return {str(key): value for key, value in written.items()} if isinstance(written, Mapping) else written


def _written(default: Any) -> Any:
    """A default in the form that people write, which is read as theirs is."""
    return Field(default=default)


Rewards = Annotated[dict[str, Reward], PlainValidator(partial(read_labelled, Reward))]


class Task(Model):
    """A task describes a Rocket League match as data, so that the Rust core can play it without an RLGym env.

    Each attribute is a keyword argument. The defaults give RLGym's quick-start env. A task never changes, and
    `replace` makes a copy with other settings.
    """

    left_out_at_default: ClassVar[tuple[str, ...]] = ("action_delay",)

    team_size: Annotated[
        int | str | dict[str, float], PlainValidator(lambda written: plainest_form(read_shapes(written)))
    ] = 1
    """Cars in each team, up to 5; or "2v1" for uneven teams; or a list of sizes; or sizes with their frequencies."""
    tick_skip: Annotated[Whole, Field(ge=1, le=LONGEST_TICK_SKIP)] = 8
    """Physics ticks in a step, at 120 ticks a second."""
    action_delay: Annotated[Whole, Field(ge=0)] = 1
    """The ticks of each step that still have the previous controls, from 0 to `tick_skip`."""
    observation: Annotated[tuple[Observation, ...], PlainValidator(partial(read_parts, Observation))] = _written(
        "default"
    )
    """One part, or several that are joined end to end."""
    action: Annotated[Action, PlainValidator(_read_action)] = _written("lookup")
    """How a policy's action becomes controls."""
    rewards: Rewards = _written({"goal": 10, "touch": 0.1})
    """The terms, each with its weight."""
    starts: Annotated[dict[str, Start], PlainValidator(partial(read_labelled, Start))] = _written("kickoff")
    """The ways to begin an episode, each with its relative frequency."""
    ends: Annotated[tuple[End, ...], PlainValidator(partial(read_parts, End))] = _written(
        ["goal", {"no_touch": 30}, {"timeout": 300}]
    )
    """The ways for an episode to end."""
    success: Rewards = _written({})
    """Terms like the reward's, which are not paid. A car whose total over an episode is above 0 has `is_success`."""
    hitbox: Annotated[tuple[str, ...], PlainValidator(read_hitboxes)] = _written("octane")
    """octane, dominus, plank, breakout, hybrid or merc; or a list, from which each car draws for each episode."""
    mutators: Annotated[Mutators, BeforeValidator(_read_mutators)] = _written({})
    """Changes to gravity and boost."""

    if TYPE_CHECKING:  # Every setting can be written in forms other than its own.

        def __init__(self, **settings: Any) -> None: ...

    @model_validator(mode="after")
    def _check_fit(self) -> "Task":
        if self.action_delay > self.tick_skip:
            raise ValueError(
                f"action_delay: should be at most the tick_skip of {self.tick_skip}, not {self.action_delay}"
            )
        if sum(isinstance(end, Game) for end in self.ends) > 1:
            raise ValueError("ends: there can be only one game")
        if not self.observation:
            raise ValueError("observation: there must be at least one part")
        for part in self.padded_observation():
            if isinstance(part, Padded):
                padding = part.padding or 0
                if len({max(blue, padding) + max(orange, padding) for blue, orange in self.shapes()}) > 1:
                    raise ValueError(
                        f"observation: with a padding of {padding}, {part.label()} has another size for each team "
                        "size. Leave the padding out."
                    )
        for start in self.starts.values():
            start.tables(self.shapes())  # Replays are read here, for all team sizes at once.
        for shape in self.shapes():
            if not any(start.weight and start.serves(shape) for start in self.starts.values()):
                raise ValueError(f"starts: at least one start for {name_of(shape)} needs a weight above 0")
        for label, start in self.starts.items():
            if start.cars() not in (None, *map(sum, self.shapes())):
                raise ValueError(f"starts: {label} is for {start.cars()} cars, and no team_size has that many")
            held = start.source.shape if isinstance(start, States) else None
            for shape in self.shapes():
                if held is not None and held != shape and start.cars() == sum(shape):
                    raise ValueError(f"starts: {label} holds {name_of(held)} states, not {name_of(shape)}")
        return self

    def shapes(self) -> dict[TeamSize, float]:
        """The relative frequency of each (blue cars, orange cars)."""
        return read_shapes(self.team_size)

    def game_seconds(self) -> float | None:
        """The length of its timed game, if it has the end `game`."""
        return next((end.seconds for end in self.ends if isinstance(end, Game)), None)

    def padded_observation(self) -> list[Observation]:
        """The observation's parts, with each padding and reflection that was left out worked out."""
        largest_team = max(map(max, self.shapes()))
        return with_reflection([part.padded_for(largest_team) for part in self.observation], True)

    def save(self, file: str | PathLike[str]) -> None:
        """Write this task as a YAML file that `load_task` reads.

        Start states that were given as an array go in a `.npy` file beside it.

        :param file: The path of the YAML file.
        """
        save_task(self, file)

    def to_rlgym(self, engine: TransitionEngine | None = None) -> RLGym:
        """Build an ordinary RLGym env that plays this task, with an RLGym component for each of its parts.

        :param engine: The env's transition engine. By default it is RLGym's `RocketSimEngine`, or the one in
            `rlgym_sb3.drop_ins` if the task has mutators that RLGym's cannot play. An engine that you give
            must have `rlbot_delay=False` for an `action_delay` of 0, and with that it plays the default of 1 as 0 too.
        """
        return to_rlgym(self, engine)

    @staticmethod
    def from_rlgym(env: Any, **settings: Any) -> "Task":
        """Return the task that an RLGym env of stock parts plays.

        A reward class of your own is converted too, if it pays the same as a built-in term on sample play, and each
        such match is printed. For any other env, the error names each part that cannot be converted. For a reward it
        also names the nearest built-in term, and gives a hook to begin from.

        :param env: The env, or the function that builds it.
        :param settings: Settings of the task, which take the place of those read from the env. A part that cannot be
            converted can be replaced in this way.
        """
        return Task(**settings_of_env(Task, env, settings))


def task_of_components(builder: Any, parser: Any, provider: Any) -> Task | None:
    """A task that observes and acts as these do, if they are stock."""
    try:
        settings = settings_of_components(builder, parser, provider)
        return None if settings is None else Task(**settings)
    except UsageError:  # settings past a task's limits
        return None
