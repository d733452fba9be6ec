"""Learned mechanisms. Importing this package registers its Gymnasium environment."""

from crowdveil.model.errors import InputError

try:
    import gymnasium
    import jax  # noqa: F401
    import optax  # noqa: F401
except ImportError as error:
    raise InputError(
        "Learned mechanisms need the `learn` extra: JAX, Optax and Gymnasium. In crowdveil's "
        f"checkout, run: pip install '.[learn]' ({error})"
    ) from error

gymnasium.register("crowdveil/Belief-v0", entry_point="crowdveil.learn.environment:BeliefEnv")
