from rich.text import Text
from textual.app import App

from superqode_opt.extras.tui.rows import Rows


class OneList(App):
    CSS = "Rows { height: auto; }"

    def compose(self):
        yield Rows(lambda item, width: Text(item), id="rows", empty="Looking")


async def test_rows_that_arrive_during_a_layout_are_shown():
    app = OneList()
    async with app.run_test() as pilot:
        await pilot.pause()
        rows = app.query_one(Rows)
        empty_height = rows.size.height
        # As on a busy machine: the screen measures the list before the list has seen to its own request.
        rows.refresh(layout=True)
        app.screen._clear_arrangement_cache()
        app.screen._refresh_layout()
        rows.show(["a", "b", "c"])
        for _ in range(20):
            await pilot.pause(0.02)
        assert (empty_height, rows.size.height) == (1, 3)
