"""The library API, and the only place that wires the parts together."""
