"""The wildnav command, and how its failures reach the user."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from wildnav_data.cli.build import build, remove, verify
from wildnav_data.cli.exchange import export, import_
from wildnav_data.cli.mine import mine
from wildnav_data.cli.one_video import predict, track
from wildnav_data.cli.report import demo, report
from wildnav_data.cli.rollout import rollout
from wildnav_data.cli.simulate import simulate
from wildnav_format.errors import SourceError, UsageError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A file's name may hold letters that the terminal's encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            context.exit(super().invoke(context) or 0)
        except BrokenPipeError:
            raise
        except (UsageError, SourceError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            click.echo("Interrupted. Nothing is lost; run the same command again to go on.", err=True)
            context.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wildnav")
def commands() -> None:
    """Turn first-person walking video into a Parquet dataset of navigation episodes in metres."""


def main() -> None:
    # This process does no linear algebra, and idle BLAS threads spin while NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching every library for garbage at exit is a tenth of a rerun that has nothing to do.
    atexit.register(gc.freeze)
    # On Windows click would otherwise read "walk [1].mp4" as a pattern.
    commands(windows_expand_args=False)


for command in build, demo, export, import_, mine, predict, remove, report, rollout, simulate, track, verify:
    commands.add_command(command)
