"""Getting one turn from a model: the protocol, Claude, prices, rate limits and retries."""
