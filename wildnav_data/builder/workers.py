"""Opens the executor that the options ask for."""

from collections.abc import Sequence
from functools import partial

from wildnav_data.builder.options import BuildOptions
from wildnav_data.io.paths import Location
from wildnav_data.pipeline.executor import Executor, Status
from wildnav_data.pipeline.local import LocalExecutor
from wildnav_data.pipeline.nodes import Inspection, SharedFolder, checked_address, join
from wildnav_data.settings import Settings
from wildnav_data.stages.pipelines import footage_id
from wildnav_format.errors import UsageError
from wildnav_format.schema import Video


def cluster_address(options: BuildOptions) -> str | None:
    if options.ray is None:
        return None
    if options.workers is not None:
        raise UsageError("--workers is for this machine, and with --ray the nodes say how many. Give one of them.")
    return checked_address(options.ray)


def new_executor(
    options: BuildOptions,
    settings: Settings,
    folders: Sequence[SharedFolder],
    paths: Sequence[Location],
    status: Status,
) -> Executor:
    """`folders` and `paths` are what every worker must see."""
    if not (address := cluster_address(options)):
        return LocalExecutor(options.workers, options.timeout_s)
    if settings.device not in ("auto", "cpu", "cuda", "cuda:0"):
        raise UsageError(
            f"Ray gives each worker a GPU of its own, so the device cannot be {settings.device}. Use auto."
        )
    with status.waiting("Joining the cluster"):
        join(address)
    from wildnav_data.pipeline.cluster import RayExecutor

    inspection = Inspection(folders, paths, partial(footage_id, Video(video_id="", source=""), settings))
    return RayExecutor(options.timeout_s, inspection, status, uses_gpus=settings.device != "cpu")
