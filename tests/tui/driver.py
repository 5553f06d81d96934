"""Using the TUI headless, as a person does: by keys, and by what is on the screen."""

import asyncio
import time
from contextlib import asynccontextmanager, chdir

from textual import events

from superqode_opt.extras.tui.app import Tui

OPTIMIZE = "skills optimize house-style --harness harness.yaml --tasks eval-tasks.yaml --reflection-lm reflector --live"


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def output(self):
        """All of it, wrapped lines joined."""
        return " ".join(" ".join(strip.text for strip in self.app.output.lines).split())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    def type(self, text):
        """All at once, as a fast typist does."""
        names = {":": "colon", "\t": "tab", "\r": "enter", " ": "space", "\x7f": "backspace"}
        for character in text:
            self.app.post_message(events.Key(names.get(character, character), character))

    async def enter(self, line):
        await self.press("colon")
        self.app.post_message(events.Paste(line))
        await self.until(lambda: self.app.entry.value)
        await self.press("enter")

    async def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.05)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))


@asynccontextmanager
async def driving(root, size=(80, 24)):
    with chdir(root):
        app = Tui()
        async with app.run_test(size=size, notifications=True) as pilot:
            driver = Driver(app, pilot)
            await driver.until(lambda: "Runs" in driver.screen)
            yield driver
            app.exit()
            await driver.until(lambda: not app.is_running)
