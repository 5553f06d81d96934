"""A child has no terminal for an editor. So the TUI lends its own, and then passes the draft with `--from`."""

from asyncio import to_thread
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace

from textual.app import SuspendNotSupported

from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.extras.tui.commands import Named
from superqode_opt.extras.tui.dialogs import DialogQuestion
from superqode_opt.extras.tui.live_changes import LiveChange, options_of, spending
from superqode_opt.jobs.stage_skill import open_editor, revise, write_draft


async def revision(named: Named, suspend: Callable[[], AbstractContextManager[None]]) -> LiveChange | None:
    """None for any other command, and for one that needs no editor or will give its own refusal."""
    if named.path != ("skills", "revise") or (options := options_of(named)) is None or options.candidate:
        return None
    draft, files = await to_thread(write_draft, options)
    with ExitStack() as suspended:
        with suppress(SuspendNotSupported):
            suspended.enter_context(suspend())
        try:
            open_editor(files)
        finally:
            suspended.close()  # Textual takes the terminal back only if no error passes through it.
    plan = await to_thread(revise, replace(options, candidate=draft, live=False), Monitor())
    assert isinstance(plan, Plan)
    text = f"The gate {spending(plan)}. Your version is staged as a new run. If you cancel, your draft is kept."
    words = (*named.path, *named.rest, "--from", str(draft), *([] if options.live else ["--live"]))
    return LiveChange(DialogQuestion("Gate your version", text, "Gate it"), words)
