"""A journal's events, folded into what people and models are shown. Nothing here does I/O."""
