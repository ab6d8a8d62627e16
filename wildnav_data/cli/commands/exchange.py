"""The options of import and export."""

import click

COMMANDS: tuple[click.Command, ...] = ()
