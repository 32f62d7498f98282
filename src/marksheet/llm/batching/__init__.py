"""Calls at half price, through a provider's batch API."""
