from tests.outside.world import RULE, SKILL
from tests.tui.driver import driving


async def test_each_is_a_colon_command(world):
    (world.root / "mine.md").write_text(f"{SKILL}{RULE}\n")
    inputs = "--harness harness.yaml --tasks tasks.yaml"
    steps = {
        "harness optimize --spec harness.yaml --tasks tasks.yaml": "best_harness.yaml",
        "harness optimize-inspect latest": "1 staged",
        "harness optimize-ledger latest": "staged, 100%",
        f"skillopt export desk {inputs} --project work": "Exported desk",
        f"skillopt stage --baseline desk --candidate mine.md {inputs} --live": "best_skill.md",
    }
    async with driving(world.root, size=(160, 50)) as tui:
        for line, sign in steps.items():
            await tui.enter(line)
            await tui.until(lambda sign=sign: sign in tui.output or any(world.root.rglob(sign)))
            await tui.sees("✓ done")
