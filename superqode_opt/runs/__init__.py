"""What a run leaves behind: its record, its journal's header, and adoptions."""
