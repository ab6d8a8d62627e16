"""The options of mine."""

import click

COMMANDS: tuple[click.Command, ...] = ()
