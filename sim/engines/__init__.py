"""Physical simulators. Each recipe writes ordinary recordings and their `crankwise.toml`."""
