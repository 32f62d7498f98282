"""Turns the spans that servers receive into rows."""
