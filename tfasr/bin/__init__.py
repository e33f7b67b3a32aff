"""The commands: flags in, one library call out."""
