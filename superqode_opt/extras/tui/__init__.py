"""The TUI. Its colon commands are the program's own, each run as a child process."""
