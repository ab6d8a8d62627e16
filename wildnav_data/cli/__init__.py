"""The wildnav command. Each subcommand imports its work when it is called, so that --help stays quick."""
