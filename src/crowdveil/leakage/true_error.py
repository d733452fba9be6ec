"""Tells the curator, and nobody else, how far a release made from a prior is from the truth."""

import logging
import math

import numpy as np

from crowdveil.model.arrays import Ints
from crowdveil.model.publication import Publication

_log = logging.getLogger(__name__)

_TOLERATED_ERROR = 1.25


def tell_true_error(publication: Publication, truth: Ints) -> None:
    """`truth` is the true counts of the last steps, or of all."""
    manifest = publication.manifest
    assert manifest.leakage
    errors = publication.estimates.count[-len(truth) :] - truth
    name, target = "RMSE", manifest.leakage.target_rmse
    error = math.sqrt(np.mean(errors**2))
    if manifest.exact and manifest.exact.measure == "distance":
        followed = errors[:, manifest.exact.places]
        name, target = "distortion", manifest.exact.distortion
        error = np.mean(np.hypot(np.linalg.norm(followed, axis=1), followed.sum(axis=1)))
    # As a warning, because Python shows nothing lower unless logging is set up.
    _log.warning(
        "For the curator only: the true %s is %.3f, and the target %.3g.", name, error, target
    )
    if error > _TOLERATED_ERROR * target > 0:
        _log.warning(
            "The true error is %.0f%% above the target: the period is unlike the prior, so the "
            "intervals and the bits a step are too small. %sTrying again because of this figure "
            "is itself a use of the private data.",
            100 * (error / target - 1),
            "The worst-case ε still holds. " if manifest.privacy else "",
        )
