"""A whole kind of data in one folder: WAV files, seen as their loudness over time and their spectrum."""

from manyview.data import Evidence, Kind


def _holds_sounds(paths):
    return any(any(path.glob("*.wav")) for path in paths)


KIND = Kind(__name__, "cmc", _holds_sounds, lambda paths: Evidence.CONTENT if _holds_sounds(paths) else Evidence.NONE)
