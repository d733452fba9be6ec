"""Brings a release of an earlier format up to today's. Nothing else knows of those formats."""

from dataclasses import replace

from crowdveil.model.manifest import FORMAT_VERSION, NoiseRecord
from crowdveil.model.measurement import Sensitivity
from crowdveil.model.pooling import Pooling
from crowdveil.model.publication import Publication, name_in_part

_JOINED = ("counts", "totals", "habits")


def upgraded(stored: Publication) -> Publication:
    """Before format 4, the habits held no losses, which is what their default says."""
    version = stored.manifest.format_version
    if version >= FORMAT_VERSION:
        return stored
    return replace(_in_parts(stored) if version < 3 else stored, older=stored)


def _in_parts(stored: Publication) -> Publication:
    """Before format 3, appended parts shared their caps, and their measurements lay end to end."""
    manifest = stored.manifest
    events = manifest.counted == "events"
    caps = manifest.caps.model_copy(update={"of": "events" if events else "steps"})
    measurements, split, parts = dict(stored.measurements), dict(manifest.budget_split), []
    first = dict.fromkeys(_JOINED, 0)
    for number, (part, period) in enumerate(zip(manifest.parts, stored.periods, strict=False), 1):
        if manifest.mechanism != "dp" or not manifest.privacy:
            parts.append(part)
            continue
        unit = manifest.privacy.unit
        cap = caps.max_steps if events else min(caps.max_steps, unit.most_steps(period))
        pools = Pooling.of(period, unit).pools * part.has_habits
        for name, rows in zip(_JOINED, (period.steps, period.steps, pools), strict=True):
            if rows and (whole := stored.measurements.get(name)):
                own = name_in_part(name, number)
                noisy = whole.noisy[first[name] : first[name] + rows]
                limit = whole.sensitivity if events or name == "habits" else Sensitivity(cap, cap)
                measurements[own] = replace(whole, name=own, noisy=noisy, sensitivity=limit)
                first[name], split[own] = first[name] + rows, split[name]
        own_caps = {"max_steps": cap, "habits": caps.habits if pools else None}
        parts.append(part.model_copy(update={"caps": caps.model_copy(update=own_caps)}))
    noise = {name: NoiseRecord.of(each) for name, each in measurements.items()}
    changes = {"caps": caps, "parts": parts, "noise": noise, "budget_split": split}
    today = manifest.model_copy(update=changes)
    return replace(stored, manifest=today, measurements=measurements)
