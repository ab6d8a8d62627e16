"""Write fixes as cameras and apps do, after their specifications."""

import math
import struct
from datetime import UTC, datetime
from fractions import Fraction
from itertools import groupby

import av


def record(key, kind, rows):
    data = b"".join(rows)
    size, count = (len(rows[0]), len(rows)) if kind != "\0" else (1, len(data))
    return struct.pack(">4scBH", key, kind.encode(), size, count) + data + bytes(-len(data) % 4)


def gps5(fixes, lock=3, dop=1.5):
    time = datetime.fromtimestamp(fixes[0].clock_s, UTC).strftime("%y%m%d%H%M%S.%f")[:16]
    rows = [(fix.latitude_deg * 1e7, fix.longitude_deg * 1e7, 519e3, fix.speed_mps * 1e3, 999) for fix in fixes]
    return [
        record(b"GPSF", "L", [struct.pack(">I", lock)]),
        record(b"GPSU", "U", [time.encode()]),
        record(b"GPSP", "S", [struct.pack(">H", round(dop * 100))]),
        record(b"SCAL", "l", [struct.pack(">i", each) for each in (10**7, 10**7, 1000, 1000, 100)]),
        record(b"GPS5", "l", [struct.pack(">5i", *map(round, row)) for row in rows]),
    ]


def gps9(fixes, lock=3, dop=1.5):
    rows = []
    for fix in fixes:
        days, seconds = divmod(fix.clock_s - 946_684_800, 86400)
        place = fix.latitude_deg * 1e7, fix.longitude_deg * 1e7, 519e3
        rows.append((*place, fix.speed_mps * 1e3, 999, days, seconds * 1e3, dop * 100, lock))
    return [
        record(b"TYPE", "c", [b"lllllllSS"]),
        record(b"SCAL", "l", [struct.pack(">i", each) for each in (10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)]),
        record(b"GPS9", "?", [struct.pack(">7i2H", *map(round, row)) for row in rows]),
    ]


def gpmf_packets(fixes, stream=gps5, **quality):
    """Each as its time, its duration and its bytes."""
    other = record(b"STRM", "\0", [record(b"ACCL", "s", [bytes(6)] * 3)])
    return [
        (second, 1, record(b"DEVC", "\0", [other, record(b"STRM", "\0", stream(list(own), **quality))]))
        for second, own in groupby(fixes, lambda fix: math.floor(fix.t + 1e-6))
    ]


def camm_packets(fixes, lock=3, dop=1.5, kind=6):
    packets = []
    for fix in fixes:
        place, east_north = (fix.latitude_deg, fix.longitude_deg, 519), (0.6 * fix.speed_mps, -0.8 * fix.speed_mps)
        full = struct.pack("<HHdi2d7f", 0, 6, fix.clock_s, lock, *place, 2.5 * dop, 9, *east_north, 0.3, 0.2)
        packets.append((fix.t, 0.01, full if kind == 6 else struct.pack("<HH3d", 0, 5, *place)))
        packets.append((fix.t + 0.01, 0.01, struct.pack("<HH3f", 0, 2, 0.1, 0.2, 0.3)))
    return packets


def with_track(video, out, packets, **metadata):
    """A copy of the video with a data track."""
    with av.open(video) as source, av.open(out, "w") as copy:
        copy.metadata.update(metadata)
        images = copy.add_stream_from_template(source.streams.video[0])
        data = copy.add_data_stream("bin_data")
        data.time_base = Fraction(1, 1000)
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = images
                copy.mux(packet)
        for t, duration_s, payload in packets:
            packet = av.Packet(payload)
            packet.stream, packet.time_base = data, Fraction(1, 1000)
            packet.pts = packet.dts = round(t * 1000)
            packet.duration = round(duration_s * 1000)
            copy.mux(packet)
    if not packets[0][2].startswith(b"DEVC"):  # FFmpeg calls every data track GoPro's
        out.write_bytes(out.read_bytes().replace(b"gpmd", b"camm"))
    return out


def gpx_text(fixes):
    points = "".join(
        f'<trkpt lat="{fix.latitude_deg:.7f}" lon="{fix.longitude_deg:.7f}"><ele>519</ele>'
        f"<time>{datetime.fromtimestamp(fix.clock_s, UTC):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>\n"
        for fix in fixes
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">\n'
        f"<trk><name>Spaziergang in München</name><trkseg>\n{points}</trkseg></trk>\n</gpx>\n"
    )
