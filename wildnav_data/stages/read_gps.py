"""Read the GPS in a video's file, and that of the GPX file beside it."""

from dataclasses import replace

from wildnav_data.pipeline.stage import Footage, Reader, Stage
from wildnav_data.telemetry.fixes import Fix, Gps, relative_fixes
from wildnav_data.video.identity import content_id
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video


class ReadGps(Stage):
    name = "read_gps"
    scope = "video"
    reads_media = True

    def depends_on(self, video: Video) -> object:
        return video.given_gpx

    def timeout_for(self, footage: Footage) -> float:
        """The track is spread all over the file."""
        return self.timeout_factor + footage.media.size // Reader.BYTES_PER_TIMEOUT

    def run(self, footage: Footage) -> Gps:
        from wildnav_data.telemetry.embedded import read_embedded

        logged, embedded, created_s = _logged(footage), [], None
        for path, track in zip(footage.file.files, footage.info.tracks, strict=False):
            fixes, own_created_s = read_embedded(path, track.index)
            embedded += [fix._replace(t=track.from_file_s(fix.t)) for fix in fixes]
            created_s = created_s or own_created_s
        footage.media.check_unchanged()
        if not (log := relative_fixes(logged)):
            return Gps(relative_fixes(embedded))
        start_s = float(log.t[0])
        return Gps(relative_fixes(embedded), replace(log, t=log.t - start_s), created_s and created_s - start_s)


def _logged(footage: Footage) -> list[Fix]:
    from wildnav_data.telemetry.gpx import read_gpx

    if footage.video.given_gpx is None:
        return []
    if (path := footage.file.gpx_path) is None:
        raise SourceError("it was built with a GPX file, which is needed again; build it from where both lie")
    fixes = read_gpx(path)
    if content_id(path) != footage.video.given_gpx:
        raise SourceError("its GPX file changed while it was being read; build it again once that is complete")
    return fixes
