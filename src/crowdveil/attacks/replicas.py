"""Picks the replica that fits what a mechanism measured."""

from crowdveil.attacks.capped_replica import CappedReplica
from crowdveil.attacks.group_replica import GroupReplica
from crowdveil.attacks.network_replica import NetworkReplica
from crowdveil.attacks.replica import Replica
from crowdveil.attacks.rerun import rerunner
from crowdveil.attacks.sensor_replica import SensorReplica
from crowdveil.attacks.tracks import Crowd
from crowdveil.leakage.finite.stored_group import StoredGroup
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.publication import Measured


def replica_of(measured: Measured, published: Floats, crowd: Crowd) -> Replica:
    terms = measured.terms
    if terms.mechanism == "dp":
        return CappedReplica(crowd, measured, published)
    if terms.exact:
        return GroupReplica(crowd, StoredGroup.from_arrays(measured.model), published)
    if terms.learned and terms.leakage:
        run = rerunner(measured, crowd.period)
        return NetworkReplica(crowd, run, published, terms.leakage.target_rmse)
    if terms.mechanism in ("pamdrm-agg", "pamdrm-user"):
        return SensorReplica(crowd, measured, published)
    raise InputError(f"This crowdveil cannot audit the mechanism {terms.mechanism!r}. Upgrade.")
