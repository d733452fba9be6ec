"""Who is protected, in words that every summary and page shares."""

from crowdveil.model.errors import InputError
from crowdveil.model.manifest import MEANINGFUL_EPSILON, Guarantee
from crowdveil.model.rounding import figure_above
from crowdveil.model.unit import Unit

_IDS = {"@file": "file", "@folder": "folder", "@row": "row"}


def checked_noun(noun: str | None) -> None:
    if noun is not None and not (isinstance(noun, str) and 0 < len(noun.strip()) <= 40):
        raise InputError(f"--noun must be a word or two, such as cab, not {noun!r}.")


def guarantee_facts(privacy: Guarantee, noun: str, label: str = "Guarantee") -> dict[str, str]:
    per = privacy.unit.called(noun)
    return {
        label: f"ε = {figure_above(privacy.epsilon)}, δ = {privacy.delta:g} per {per}",
        "Whole period": f"ε = {figure_above(privacy.epsilon_whole_period)} per {noun}",
        "Protects": who_is_protected(privacy, noun),
    }


def who_is_protected(privacy: Guarantee, noun: str) -> str:
    known = privacy.protects.split(" and ") if privacy.protects else []  # one for each input
    one = " or ".join(f"one {_IDS.get(each, f'value of {each}')}" for each in known) or "one id"
    said = f"Each {noun}, which is {one} in the source data."
    if noun == "trip" or privacy.unit is Unit.TRIP:
        return f"{said} Trips are protected and people are not: one person may make many."
    return f"{said} Someone with several of those is protected less."


def weak_claim(privacy: Guarantee | None, noun: str, by_model: bool = False) -> str | None:
    """The first thing to say of a result that has no meaningful ε. None if it has one."""
    if privacy and privacy.epsilon <= MEANINGFUL_EPSILON:
        return None
    stated = "Not differentially private"
    if privacy:
        per = privacy.unit.called(noun)
        stated = f"No meaningful privacy guarantee (ε = {figure_above(privacy.epsilon)} per {per})"
    offered = "limits what is learned on average, if people move as in the prior"
    return (
        f"{stated}: it {offered if by_model else 'lists no ids, and blurs counts a little'}. It "
        f"does not hide whether a given {noun} is in the data, or where, from someone who knows "
        "the others."
    )


def protection_in_words(privacy: Guarantee | None, noun: str) -> str:
    """For a reader who has never heard of ε."""
    if privacy is None or privacy.epsilon > MEANINGFUL_EPSILON:
        return (
            f"No {noun} is named, but there is no meaningful guarantee that one cannot be picked "
            "out by someone who knows a lot about the others."
        )
    said = f"Random noise limits what anyone can learn from these figures about any one {noun}"
    if noun == "trip" or privacy.unit is Unit.TRIP:
        return f"{said}. Trips are protected and people are not: one person may make many."
    if privacy.unit is Unit.PERSON_DAY:
        weak = privacy.epsilon_whole_period > MEANINGFUL_EPSILON
        routine = "has no meaningful guarantee" if weak else "is protected less"
        return f"{said} on any one day. A routine that is repeated on many days {routine}."
    return f"{said}, even whether that {noun} is in the data. Facts about crowds are not hidden."
