"""wildnav verify and wildnav remove."""

from wildnav_data.cli.terminal import count, say, waiting
from wildnav_data.dataset.layout import Dataset, tombstone_path


def run_verify(location: str) -> int:
    from wildnav_data.dataset.verify import verify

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
    from wildnav_data.exchange.importing.originals import prepare_hashes
    from wildnav_data.pipeline import runs
    from wildnav_data.pipeline.cache import Cache

    cache = Cache.at(cache_location)
    video_id, source, was_cached = runs.remove(Dataset.open(location), cache, video, prepare_hashes)
    say(f"Removed {source} ({video_id}) from {location}")
    if was_cached:
        say(f"Its pictures and results are also gone from the cache, {cache.store.root}")
    else:
        say(f"Nothing of it was in the cache {cache.store.root}; if it was built with another, give that as --cache.")
    say(f"Builds will skip it, and its copies. To allow it again, delete {tombstone_path(video_id)} in the dataset.")
    return 0
