"""wildnav verify and wildnav remove."""

from wildnav_data.cli.terminal import count, say, waiting
from wildnav_data.dataset.dataset import Dataset
from wildnav_format.dataset import tombstone_path


def run_verify(location: str) -> int:
    from wildnav_data.verification import verify

    dataset = Dataset.open(location)
    with waiting("Verifying"):
        findings = verify(dataset)
    for notice in findings.notices:
        say(f"Note: {notice}", "yellow")
    for fault in findings.faults:
        say(f"Fault: {fault}", "red")
    verdict = count(len(findings.faults), "fault") if findings.faults else "every invariant holds"
    say(f"{count(findings.videos, 'video')}, {count(findings.episodes, 'episode')}: {verdict}.")
    return 1 if findings.faults else 0


def run_remove(location: str, video: str, cache_location: str | None) -> int:
    from wildnav_data.builder.removal import remove
    from wildnav_data.dataset.dataset import LOST, lost_ids
    from wildnav_data.dedup.store import fingerprint_path
    from wildnav_data.pipeline.cache import Cache

    dataset, cache = Dataset.open(location), Cache.at(cache_location)
    lost = lost_ids(dataset, dataset.files())
    video_id, source, was_cached, originals = remove(dataset, cache, video)
    say(f"Removed {source} ({video_id}) from {location}")
    if was_cached:
        say(f"Its pictures and results are also gone from the cache, {cache.store.root}")
    else:
        say(f"Nothing of it was in the cache {cache.store.root}; if it was built with another, give that as --cache.")
    copies = "and its copies" if dataset.store.is_file(fingerprint_path(video_id)) else "but will not know its copies"
    say(f"Builds will skip it, {copies}. To allow it again, delete {tombstone_path(video_id)} in the dataset.")
    for other, record in dataset.records().items():
        if other in originals.get(video_id, ()):
            say(f"It repeated {record.source} ({other}), so that footage is still published.", "yellow")
        elif video_id in originals.get(other, ()):
            say(f"{record.source} ({other}) repeats it, and keeps only a blurred thumbnail of that.", "yellow")
    for other in sorted(lost - {video_id}):
        say(f"{other}: {LOST}.", "yellow")
    return 0
