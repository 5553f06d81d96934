"""What each passage of a skill is worth, and the engine that makes a skill shorter."""
