"""Turns files into stored blocks."""
