"""What each command does. Each gives the document that `--json` prints."""
