"""What a command's noise is added to, for comparing two ways of working it out."""

from replay import Recorder

from crowdveil.kernel import rehearsal


def exact_sums(command, *arguments, **options):
    """The result, and each sum by name. The noise and the caps' key are the same in every call."""
    with rehearsal(recorder := Recorder(0)):
        result = command(*arguments, **options)
    return result, {made.name: exact.tolist() for exact, made in recorder.calls}
