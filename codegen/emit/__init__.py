"""From a program to its firmware folder."""
