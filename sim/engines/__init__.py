"""Physical simulators. Each recipe writes ordinary recordings, and a `crankwise.toml` for them."""
