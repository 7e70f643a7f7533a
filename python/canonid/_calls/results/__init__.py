"""Results: taking them apart for the store, rebuilding them, and making them up."""
