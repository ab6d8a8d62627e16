"""The deployments: each flow's form, with the values that it opens with."""

from dataclasses import dataclass
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from wildnav_flows.factory.flows import build_city, reprocess, sweep_inbox
from wildnav_flows.longtail.flow import longtail
from wildnav_flows.training.flow import train
from wildnav_format.errors import UsageError


@dataclass(frozen=True, slots=True)
class Defaults:
    dataset: str | None
    inbox: str | None
    config: str | None
    cron: str
    timezone: str
    settle_minutes: float | None


def deployments(defaults: Defaults, has_teacher: bool) -> list[RunnerDeployment]:
    values = {
        "dataset": defaults.dataset,
        "datasets": [defaults.dataset] if defaults.dataset else None,
        "inbox": defaults.inbox,
        "config": defaults.config,
        "settle_minutes": defaults.settle_minutes,
        "use_teacher": has_teacher,
    }

    def deploy(flow: Any, *prefilled: str, **options: Any) -> RunnerDeployment:
        parameters = {name: values[name] for name in prefilled if values[name] is not None}
        return flow.to_deployment(
            flow.name, parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH, **options
        )

    try:
        nightly = [Cron(defaults.cron, timezone=defaults.timezone, slug="nightly")] if defaults.inbox else []
        # A sweep that is due while the last one runs is dropped: the next one finds the same files.
        alone = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
        sweep = deploy(sweep_inbox, *(values.keys() - {"datasets"}), schedules=nightly, concurrency_limit=alone)
    except ValueError:
        raise UsageError(
            f"'{defaults.cron}' in '{defaults.timezone}' is no schedule. Give --cron five fields, such as "
            "'0 2 * * *', and --timezone a name such as Europe/Lisbon."
        ) from None
    return [
        deploy(build_city, "dataset", "config", "use_teacher"),
        sweep,
        deploy(reprocess, "dataset", "config", "use_teacher"),
        deploy(train, "datasets"),
        deploy(longtail, "dataset"),
    ]
