"""The owner's page of an obfuscated trace. It shows the true track, so it is confidential."""

import numpy as np

from crowdveil.leakage.track.lattice import metres
from crowdveil.leakage.track.obfuscation import PROTECTION, Obfuscation
from crowdveil.model.arrays import Floats
from crowdveil.pages.rendering import packed_json, render

_MOST_FIXES = 20_000


def render_tracks(result: Obfuscation, true: Floats) -> str:
    shown = np.arange(0, len(true), -(-len(true) // _MOST_FIXES))
    rows = result.table.take(shown)
    tracks = np.array([true[shown], np.column_stack([rows["lat"], rows["lon"]])])
    displacement = metres(*tracks)
    # Longitudes run on past 180°, so that a track over the antimeridian stays in one piece.
    tracks[..., 1] -= 360 * np.rint((tracks[..., 1] - true[0, 1]) / 360)
    drawn = {
        "times": [f"{time:%Y-%m-%d %H:%M}" for time in rows["time"].to_pylist()],
        "tracks": tracks.swapaxes(1, 2).round(6).tolist(),
        "displacement": displacement.round().tolist(),
    }
    return render(
        "leakage/assets/tracks.html",
        protection=PROTECTION,
        facts=result._facts(),
        fixes=len(true),
        shown=len(shown),
        drawn=packed_json(drawn),
    )
