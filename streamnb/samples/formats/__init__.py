"""One decoder for each format of message."""
