"""The colours of the screens."""

from textual.theme import Theme

from superqode_opt.extras.tui.texts import ACCENT, BAD, DOUBTFUL, GOOD

THEME = Theme(
    "superqode",
    primary=ACCENT,
    accent=ACCENT,
    success=GOOD,
    warning=DOUBTFUL,
    error=BAD,
    foreground="#d8dee9",
    background="#14171c",
    surface="#1f242c",
    panel="#2a313c",
)
