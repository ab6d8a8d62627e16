"""Read the track of a GPX file. No error quotes a value, since that could be a coordinate."""

import math
from datetime import UTC, datetime
from xml.etree import ElementTree

from wildnav_data.io.paths import Location
from wildnav_data.telemetry.fixes import METRES_PER_DOP, Fix
from wildnav_data.video.files import open_file
from wildnav_format.errors import SourceError

MAX_MB = 64
MAX_DAYS = 1
"""From the middle of the track. A receiver without a lock may write any date, and every second is searched."""
HDOP_IN_METRES = ("osmand", "locus")
"""These apps write the phone's accuracy where the dilution of precision belongs."""


def read_gpx(path: Location) -> list[Fix]:
    """Their `t` is Unix time. Speeds are left out: apps take them from the positions, whose jitter raises them."""
    try:
        with open_file(path) as file:
            if file.seek(0, 2) > MAX_MB * 1e6:
                raise SourceError(f"it is larger than {MAX_MB} MB")
            file.seek(0)
            return _fixes(file.read())
    except SourceError as error:
        raise SourceError(f"its GPX file {path.name}: {error}. Export it again, or move it away") from None


def parse_time(text: str) -> float:
    """ISO 8601 to Unix time. Without a zone it is UTC."""
    time = datetime.fromisoformat(text.strip())
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _fixes(data: bytes) -> list[Fix]:
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise SourceError(f"it is not well-formed XML ({error})" if data.strip() else "it is empty") from None
    points = root.findall(".//{*}trkpt")
    if not points:
        raise SourceError("it has no track points (trkpt); a planned route or waypoints are no recording")
    timed = [(number, point) for number, point in enumerate(points, 1) if point.findtext("{*}time", "").strip()]
    if not timed:
        raise SourceError("its track points have no times")
    metres_per_dop = 1 if root.get("creator", "").lower().startswith(HDOP_IN_METRES) else METRES_PER_DOP
    locked = ((number, point) for number, point in timed if point.findtext("{*}fix", "").strip() != "none")
    fixes = [_fix(number, point, metres_per_dop) for number, point in locked]
    middle_s = sorted(fix.t for fix in fixes)[len(fixes) // 2] if fixes else 0
    return [fix for fix in fixes if abs(fix.t - middle_s) < MAX_DAYS * 86400]


def _fix(number: int, point: ElementTree.Element, metres_per_dop: float) -> Fix:
    def value(name: str, text: str, limit: float) -> float:
        try:
            if abs(found := float(text)) <= limit:
                return found
        except ValueError:
            pass
        raise SourceError(f"the {name} of track point {number} is not a number up to {limit:g} with a decimal point")

    try:
        t = parse_time(point.findtext("{*}time", ""))
    except (ValueError, OverflowError):
        raise SourceError(f"the time of track point {number} is not written like 2024-05-06T18:15:07Z") from None
    dop = point.findtext("{*}hdop", "").strip()
    error_m = value("hdop", dop, 10000) * metres_per_dop if dop else math.nan
    return Fix(t, value("lat", point.get("lat", ""), 90), value("lon", point.get("lon", ""), 180), error_m)
