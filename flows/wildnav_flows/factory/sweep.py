"""One plan for all of an inbox, so that its cities share the workers."""

from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.pipeline.executor import Status
from wildnav_flows.factory.inbox import Inbox
from wildnav_format.errors import UsageError


def plan_sweep(given: BuildOptions, inbox: Inbox, status: Status) -> Plan:
    """A city that would have the plan refused fails alone. It is found by halving, since each try reads the dataset."""
    accepted: list[str] = []
    failures = list(inbox.failures)
    plan, refusal, untried = None, None, [list(inbox.cities)]
    while untried:
        cities = untried.pop()
        try:
            plan = make_plan(given, [source for city in accepted + cities for source in inbox.cities[city]], status)
            accepted += cities
        except UsageError as error:
            refusal = refusal or error
            if half := len(cities) // 2:
                untried += cities[half:], cities[:half]
            else:
                failures.append(Failure(cities[0], str(error)))
    if plan is None:
        assert refusal
        raise refusal
    plan.failures += failures
    return plan
