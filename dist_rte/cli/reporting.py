"""The command that shows runs in a browser."""

COMMANDS = ()
