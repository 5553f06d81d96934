"""What `:help` shows."""

from rich.text import Text

from superqode_opt.extras.tui import commands
from superqode_opt.extras.tui.dialogs import Help
from superqode_opt.extras.tui.texts import heading, plain, terms

_KEYS = {
    ":": "Type a command. Tab completes; up and down recall earlier ones.",
    "enter": "Review the run under the cursor. Esc comes back.",
    "space, a, u": "In a review: tick an edit, adopt the ticked ones, roll back.",
    "e, m": "In a review: reword the change in your editor; measure more, where that is the advice.",
    "tab": "Move to the next pane, to scroll it.",
    "ctrl+c, ctrl+r": "Stop the command that is running; resume an unfinished run.",
}


def help_screen(line: str, named: commands.Named, width: int) -> Help:
    """Of the command that is named, or else of the keys and every command."""
    if named.path:
        return Help(line, plain(commands.help_of(named, min(width, 110) - 8)))
    listed = commands.summaries(named.context) | commands.OWN_COMMANDS
    table = terms({f":{name}": summary for name, summary in listed.items()})
    return Help(line, heading("Keys"), terms(_KEYS), Text(), heading("Commands"), table)
