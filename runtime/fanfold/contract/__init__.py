"""The nouns that every other part shares: data only, with no I/O."""
