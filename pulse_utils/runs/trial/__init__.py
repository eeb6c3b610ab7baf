"""A micro-randomised trial: its protocol, its log, and the decisions that go into it."""
