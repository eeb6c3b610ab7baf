"""Predicting at a moment that is no survey: for one person, or for everyone in a micro-randomised trial."""
