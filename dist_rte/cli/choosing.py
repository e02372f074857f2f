"""The commands that help to choose settings."""

COMMANDS = ()
