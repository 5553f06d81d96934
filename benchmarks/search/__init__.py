"""Our search beside plain GEPA, on the referee and on a real small model."""
