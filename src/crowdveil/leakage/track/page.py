"""The owner's page of an obfuscated trace. It shows the true track, so it is confidential."""

import numpy as np

from crowdveil.leakage.track.lattice import metres
from crowdveil.leakage.track.obfuscation import PROTECTION, Obfuscation
from crowdveil.model.arrays import Floats
from crowdveil.pages.look import Look
from crowdveil.pages.packing import packed
from crowdveil.pages.rendering import PAGE, render
from crowdveil.pages.surroundings import Surroundings

_MOST_FIXES = 20_000


def render_tracks(result: Obfuscation, true: Floats, look: Look) -> str:
    shown = np.arange(0, len(true), -(-len(true) // _MOST_FIXES))
    rows = result.table.take(shown)
    tracks = np.array([true[shown], np.column_stack([rows["lat"], rows["lon"]])])
    displacement = metres(*tracks)
    # Longitudes run on past 180°, so that a track over the antimeridian stays in one piece.
    tracks[..., 1] -= 360 * np.rint((tracks[..., 1] - true[0, 1]) / 360)
    (south, west), (north, east) = np.quantile(
        tracks.reshape(-1, 2), [0.005, 0.995], axis=0
    ).tolist()
    around = Surroundings((west - 0.002, south - 0.002, east + 0.002, north + 0.002), real=True)
    look, (fixes, edges) = look.within(around.bounds), np.histogram(displacement, 40)
    drawn = {
        "around": around.facts(look),
        "times": [f"{time:%Y-%m-%d %H:%M}" for time in rows["time"].to_pylist()],
        "tracks": tracks.round(6).tolist(),
        "displacement": {"x": ((edges[1:] + edges[:-1]) / 2).tolist(), "y": fixes.tolist()},
    }
    return render(
        "leakage/assets/tracks.html",
        "leakage/assets/tracks.js",
        look,
        weak=PROTECTION,
        around=around,
        figures=result._facts(),
        fixes=len(true),
        shown=len(shown),
        facts=packed(drawn),
    )[PAGE]
