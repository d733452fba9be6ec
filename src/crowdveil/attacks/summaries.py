"""From each target's scores to an attack's findings."""

import numpy as np

from crowdveil.attacks import findings
from crowdveil.attacks.findings import Figure, Outcome
from crowdveil.model.arrays import Floats


def distinguishing(rates: Floats, raw: Floats, decisive: Figure) -> findings.Distinguishing:
    auc, auc_raw = Figure.of_mean(rates[0]), Figure.of_mean(raw[0])
    return findings.Distinguishing(
        outcome=Outcome.of(decisive.over_guessing(), auc_raw.over_guessing()),
        targets=rates.shape[1],
        auc=auc.value,
        auc_interval=(auc.low, auc.high),
        auc_worst_off=rates[0].max(),
        tpr=rates[1].mean(),
        auc_raw=auc_raw.value,
        auc_raw_interval=(auc_raw.low, auc_raw.high),
        tpr_raw=raw[1].mean(),
    )


def located(errors: Floats) -> findings.Located:
    """`errors` is shaped (people, prior and control and attack, metres and JS)."""
    worst_off = (errors[:, 1, 0] - errors[:, 2, 0]).argmax()

    def by_person(values: Floats) -> findings.ByPerson:
        mean, typical, worst = (
            findings.Errors(prior=prior, control=control, attack=attack)
            for prior, control, attack in (values.mean(0), np.median(values, 0), values[worst_off])
        )
        return findings.ByPerson(mean=mean, typical=typical, worst_off=worst)

    return findings.Located(
        distance_m=by_person(errors[:, :, 0]),
        jensen_shannon=by_person(errors[:, :, 1]),
        gain=Figure.of_gain(errors[:, 1, 0], errors[:, 2, 0]),
    )


def recovered(attack: Floats, control: Floats, random: Floats) -> findings.Recovered:
    """Shares of visits matched. `control` is of the first few targets only."""
    paired = attack[: len(control)]
    over_random = Figure.of_gain(1 - random, 1 - attack)
    return findings.Recovered(
        accuracy=attack.mean(),
        accuracy_worst_off=attack[(attack - random).argmax()],
        random_linking=random.mean(),
        # Shown on the same scale as the attack, though found on fewer people.
        control=np.clip(attack.mean() + (control - paired).mean(), 0, 1),
        gain_over_random=over_random,
        gain=min(Figure.of_gain(1 - control, 1 - paired), over_random, key=lambda f: f.value),
    )
