"""The actor-critics' settings, by solver and preset."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Settings:
    asynchronous: bool  # A3C: n-step returns and RMSProp. Otherwise A2C: one-step targets and Adam.
    workers: int
    episodes: int  # that one worker runs side by side
    stride: int  # steps between a worker's updates
    updates: int  # by all the workers together
    discount: float
    actor_rate: float
    critic_rate: float
    entropy: float  # the bonus's weight, for each entry of the table
    concentration: float  # of each row at the start, for each entry
    # The actor's gradient goes through the known cost and filter, rates fall towards the end, and
    # gradients are clipped. Otherwise it is ∇ log π(action) × advantage, at constant rates.
    tuned: bool


_A3C = Settings(
    asynchronous=True,
    workers=4,
    episodes=16,
    stride=10,
    updates=1000,
    discount=0.9,
    actor_rate=1.5e-3,
    critic_rate=2e-3,
    entropy=1e-3,
    concentration=300,
    tuned=True,
)
_A3C_PAPER = replace(
    _A3C,
    workers=12,
    episodes=1,
    updates=40_000,  # 2,000 episodes of 200 steps
    actor_rate=1e-4,
    critic_rate=1e-3,
    entropy=1e-2,
    concentration=10,
    tuned=False,
)
_AS_A2C = {"asynchronous": False, "workers": 1, "entropy": 0.0}

PRESETS = {
    "tuned": {"a3c": _A3C, "a2c": replace(_A3C, **_AS_A2C, actor_rate=3e-3)},  # type: ignore[arg-type]
    "paper": {
        "a3c": _A3C_PAPER,
        "a2c": replace(_A3C_PAPER, **_AS_A2C, stride=1, discount=0.99, updates=100_000),  # type: ignore[arg-type]
    },
}
