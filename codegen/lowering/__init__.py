"""From fitted floating-point models to stages."""
