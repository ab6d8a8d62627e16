"""Plans and builds in this process."""

from dataclasses import replace

from wildnav_data.builder.build import Build
from wildnav_data.builder.intake import take_in_all
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Plan
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.settings import Settings
from wildnav_data.stages.ingest import Item
from wildnav_data.video.clips import plan_clips

FIRST_CLIP = plan_clips(1, Settings().video)[0]


class Threads(ThreadExecutor):
    """Workers that start at no cost. `before` is called with each task, in the thread that runs it."""

    def __init__(self, count=2, before=lambda task: None):
        super().__init__(count)
        self._before = before

    def submit(self, task):
        return super().submit(replace(task, call=lambda: (self._before(task), task.call())[1]))

    def prepare(self, task):
        """No model is loaded ahead of its use, so a test that replaces the attempt needs none."""


def whole_plan(sources, dataset, cache, layers=(), reprocess=False, dry_run=False, published_only=False):
    """With every source hashed or downloaded."""
    plan = Plan(dataset, cache, list(layers), reprocess, published_only)
    plan.take_up([Item(source, (index,)) for index, source in enumerate(sources)])
    take_in_all(plan, dry_run)
    plan.finish()
    return plan


def run_with(plan, around):
    """`around` stands in for the stages."""
    return Build(BuildOptions((), plan.dataset.store.root), plan, executor=Threads()).run(around)
