"""The screens. They are handed the click group, whose commands are their colon commands."""
