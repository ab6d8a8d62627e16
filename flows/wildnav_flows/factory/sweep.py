"""One plan for all of an inbox, so that its cities share the workers."""

from dataclasses import replace

from wildnav_data.dataset.schema import Video
from wildnav_data.errors import SourceError, UsageError
from wildnav_data.pipeline.building import make_plan, open_stores
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.plan import Plan, Remark
from wildnav_data.pipeline.sources.identifying import identify_all
from wildnav_data.pipeline.status import Status
from wildnav_data.video.sources import Source
from wildnav_flows.factory.inbox import Inbox

NO_CITY = Video(video_id="", source="").city


def plan_sweep(given: Given, inbox: Inbox, status: Status) -> Plan:
    """A city that would have the plan refused fails alone. It is found by halving, since each try reads the dataset."""
    sources = _with_cities(given, inbox)
    accepted: list[str] = []
    failures = list(inbox.failures)
    plan, refusal, untried = None, None, [list(inbox.cities)]
    while untried:
        cities = untried.pop()
        try:
            plan = make_plan(given, [source for city in accepted + cities for source in sources[city]], status)
            accepted += cities
        except UsageError as error:
            refusal = refusal or error
            if half := len(cities) // 2:
                untried += cities[half:], cities[:half]
            else:
                failures.append(Remark(cities[0], str(error)))
    if plan is None:
        assert refusal
        raise refusal
    plan.failures += failures
    return plan


def _with_cities(given: Given, inbox: Inbox) -> dict[str, list[Source]]:
    """A folder names the city only of a video that has none yet, so a name that a form gave stays."""
    dataset, cache = open_stores(replace(given, dry_run=True), may_be_new=True)
    named = {video_id: record for video_id, record in dataset.records().items() if record.city != NO_CITY}
    addresses = {record.source for record in named.values()}
    files = [source.path for sources in inbox.cities.values() for source in sources if not source.address]
    identities = identify_all(files, cache) if named else {}

    def has_city(source: Source) -> bool:
        if source.city or source.address:
            return bool(source.city) or source.name in addresses
        identity = identities.get(source.path)
        return identity is not None and not isinstance(identity, SourceError) and identity[0] in named

    return {
        city: [source if has_city(source) else replace(source, city=city) for source in sources]
        for city, sources in inbox.cities.items()
    }
