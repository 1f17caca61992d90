"""One training loop, and the algorithms that it trains."""
