import errno
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.runs.adoption import adopt_snapshot, adoptions, history_path, last_adoption, roll_back
from superqode_opt.skill.snapshot import Snapshot

OLD = "\ufeff---\r\nname: review\r\n---\r\nПроверь.\r\n"
NEW = OLD + "Be brief.\r\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def live(root):
    path = root / "skills" / "review" / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_bytes(OLD.encode())
    return path


def text_of(path):
    return path.read_bytes().decode()


def adopt(root, live, text=NEW, expected=OLD, run="run-1", **options):
    return adopt_snapshot(root, live, Snapshot(text), expected=Snapshot(expected), name="review", run=run, **options)


def test_rollbacks_walk_back_byte_for_byte(root, live):
    first = adopt(root, live)
    second = adopt(root, live, "third", NEW, "run-2")
    assert adoptions(root) == (first, second)
    with pytest.raises(InputError, match="run-2 was adopted later"):
        roll_back(root, first)
    for expected in (NEW, OLD):
        roll_back(root, last_adoption(root, "review"))
        assert text_of(live) == expected
    assert last_adoption(root, "review") is None
    assert [entry.rolled_back for entry in adoptions(root)] == [True, True]
    with pytest.raises(InputError, match="already rolled back"):
        roll_back(root, first, force=True)


def test_a_changed_file_is_replaced_only_by_force_and_can_be_restored(root, live):
    live.write_text("mine")
    with pytest.raises(InputError, match=r"changed since the baseline.*--force"):
        adopt(root, live)
    assert (text_of(live), adoptions(root)) == ("mine", ())
    roll_back(root, adopt(root, live, force=True))
    assert text_of(live) == "mine"


@pytest.mark.parametrize("force", [False, True])
def test_adopting_twice_says_so(root, live, force):
    adopt(root, live)
    with pytest.raises(InputError, match="already adopted"):
        adopt(root, live, force=force)
    assert len(adoptions(root)) == 1


def test_a_forced_rollback_keeps_what_it_overwrites(root, live):
    adoption = adopt(root, live)
    live.write_text("later work")
    with pytest.raises(InputError, match=r"changed after it was adopted.*--force"):
        roll_back(root, adoption)
    assert text_of(live) == "later work"
    roll_back(root, adoption, force=True)
    assert (text_of(live), adoptions(root)[0].overwritten) == (OLD, ("later work",))


def test_a_file_restored_by_hand_rolls_back_without_force(root, live):
    adoption = adopt(root, live)
    live.write_bytes(OLD.encode())
    roll_back(root, adoption)
    assert last_adoption(root, "review") is None


def test_a_missing_file_needs_force_and_is_removed_again(root, live):
    live.unlink()
    with pytest.raises(InputError, match="is missing"):
        adopt(root, live)
    adoption = adopt(root, live, force=True)
    assert text_of(live) == NEW
    roll_back(root, adoption)
    assert not live.exists()


def test_a_link_and_the_mode_are_kept(root, live):
    live.chmod(0o640)
    link = root / "link.md"
    link.symlink_to(live)
    adopt(root, link)
    assert link.is_symlink()
    assert (text_of(live), live.stat().st_mode & 0o777) == (NEW, 0o640)


@pytest.mark.parametrize("given", ["Review", "skills/review", "skills/review/SKILL.md"])
def test_lookup_by_name_folder_or_file(root, live, given):
    adoption = adopt(root, live)
    assert last_adoption(root, given) == adoption
    assert last_adoption(root, "other") is None


def test_one_name_in_two_files_is_ambiguous(root, live):
    twin = root / "twin.md"
    twin.write_bytes(OLD.encode())
    adopt(root, live)
    adopt(root, twin)
    with pytest.raises(InputError, match=r"several files.*SKILL\.md.*twin\.md"):
        last_adoption(root, "review")


def test_the_project_can_move(root, live, tmp_path):
    adopt(root, live)
    moved = root.rename(tmp_path / "moved")
    roll_back(moved, last_adoption(moved, "review"))
    assert text_of(moved / live.relative_to(root)) == OLD
    assert not root.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is damaged"),
        ("[]", "is damaged"),
        ('{"schema_version": "x"}', "is damaged"),
        ('{"schema_version": 1, "adoptions": [{"id": "a"}]}', "is damaged"),
        ('{"schema_version": 3}', "Upgrade"),
    ],
)
def test_an_unreadable_history_is_never_overwritten(root, live, content, message):
    history_path(root).parent.mkdir()
    history_path(root).write_text(content)
    with pytest.raises(InputError, match=message):
        adopt(root, live)
    assert (text_of(live), history_path(root).read_text()) == (OLD, content)


def test_of_simultaneous_adoptions_one_wins(root, live):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(adopt, root, live, f"text {number}") for number in range(4)]
    (winner,) = [future.result() for future in futures if not future.exception()]
    assert (adoptions(root), text_of(live)) == ((winner,), winner.adopted)


def fill_disk(monkeypatch, after):
    writes = iter(range(after))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)


@pytest.mark.parametrize("writes", [0, 1])
def test_a_full_disk_changes_nothing(root, live, monkeypatch, writes):
    fill_disk(monkeypatch, after=writes)
    with pytest.raises(SuperqodeOptError, match=r"No space left.*Nothing changed"):
        adopt(root, live)
    assert (text_of(live), adoptions(root), list(live.parent.iterdir())) == (OLD, (), [live])


def test_a_disk_that_fills_after_the_live_write_still_allows_a_rollback(root, live, monkeypatch):
    fill_disk(monkeypatch, after=2)
    adoption = adopt(root, live)
    monkeypatch.undo()
    roll_back(root, adoption)
    assert text_of(live) == OLD


KILLED = """
import os, sys
from pathlib import Path
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.runs.adoption import adopt_snapshot, last_adoption, roll_back
root, live, writes = Path(sys.argv[1]), Path(sys.argv[2]), iter(range(int(sys.argv[3])))
os.fsync = lambda _: next(writes, None) is None and os._exit(9)
if adoption := last_adoption(root, "review"):
    roll_back(root, adoption)
else:
    old = Snapshot(live.read_bytes().decode())
    adopt_snapshot(root, live, Snapshot("new"), expected=old, name="review", run="killed")
"""


def die_after(writes, root, live):
    assert subprocess.run([sys.executable, "-c", KILLED, root, live, str(writes)]).returncode == 9


@pytest.mark.parametrize(("writes", "text", "states"), [(1, OLD, []), (2, "new", ["adopted"])])
def test_a_killed_adoption_is_recorded_only_if_it_happened(root, live, writes, text, states):
    die_after(writes, root, live)
    assert (text_of(live), [entry.state for entry in adoptions(root)]) == (text, states)


@pytest.mark.parametrize(("writes", "text", "state"), [(1, NEW, "adopted"), (2, OLD, "rolled_back")])
def test_a_killed_rollback_is_recorded_only_if_it_happened(root, live, writes, text, state):
    adopt(root, live)
    die_after(writes, root, live)
    assert (text_of(live), adoptions(root)[0].state) == (text, state)


def test_an_edit_after_a_kill_claims_no_adoption_and_keeps_the_old_text(root, live):
    die_after(2, root, live)
    live.write_text("edited")
    later = adopt(root, live, expected="edited")
    assert adoptions(root) == (later,)
    assert json.loads(history_path(root).read_bytes())["adoptions"][0]["replaced"] == OLD
