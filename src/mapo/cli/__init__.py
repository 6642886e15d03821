"""The `mapo` command: one file a command. Each imports what is slow only when it runs."""
