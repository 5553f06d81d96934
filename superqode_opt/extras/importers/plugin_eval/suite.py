"""A folder of cases. A case is a folder with `prompt.md`, `case.yaml` or both."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.fitting import MisfitError, locate
from superqode_opt.core.text import printable
from superqode_opt.extras.importers.checks import CheckEntry
from superqode_opt.extras.importers.plugin_eval.files import children, mapping_in, read_markdown, read_session
from superqode_opt.extras.importers.plugin_eval.graders import Graders
from superqode_opt.extras.importers.plugin_eval.mocks import stubs_in
from superqode_opt.extras.importers.reading import Entry, Reading, UnsupportedError, folded, listed
from superqode_opt.tasks.formats import Origin, Source

_CASE_FILES = {"prompt.md", "case.yaml"}
_NO_CASES = ("mocks", "results", "node_modules")
_LABELS = ("schema_version", "description", "expected_outcome")


def recognises(path: Path) -> bool:
    """A `case.yaml` may also be a task file of that name."""
    if path.name.lower() == "case.yaml" and path.is_file():
        text = read_plain(path)
        return "schema_version" in text or "prompt.md" in children(path.parent)
    return path.is_dir() or (path.name.lower() == "prompt.md" and path.is_file())


def read(path: Path) -> Source:
    """`path` is a suite, the plugin that holds one under `evals`, one case, or a file of that case."""
    folder = (path if path.is_dir() else path.parent).resolve()
    folder = folder / "evals" if (folder / "evals").is_dir() and not _is_case(folder) else folder
    if not (cases := list(_cases(folder))):
        fix = "Give a task file, or a folder whose cases each hold a prompt.md or a case.yaml."
        raise InputError.at(path, None, f"is a folder with no case of `claude plugin eval` in it. {fix}")
    reading = Reading(path)
    suite = next((each for each in (folder, *folder.parents[:2]) if each.name == "evals"), folder)
    reading.parts |= {suite, *cases}
    stubs = stubs_in(suite, reading)
    for case in cases:
        _add_case(case, stubs | stubs_in(case, reading), reading)
    return reading.source()


def _is_case(folder: Path) -> bool:
    return bool(_CASE_FILES & children(folder).keys())


def _cases(folder: Path) -> Iterator[Path]:
    if _is_case(folder):
        yield folder
        return
    for name, child in children(folder).items():
        if name not in _NO_CASES and (not child.is_symlink() or _is_case(child)):
            yield from _cases(child)


def _add_case(folder: Path, stubs: dict[str, dict[str, Any]], reading: Reading) -> None:
    files = children(folder)
    text = read_plain(files["case.yaml"]) if "case.yaml" in files else ""
    origin = Origin(files.get("case.yaml") or files["prompt.md"], text)
    written = mapping_in(text, origin.path)
    front, body = read_markdown(files["prompt.md"]) if "prompt.md" in files else ({}, "")
    with reading.case(folder.name, {"id": folder.name}, origin):
        case = reading.entry(folded(written) | folded(front))
        case.accept(*_LABELS)
        execution, context = (reading.entry(case.take(key)) for key in ("execution", "context"))
        if context.take("scaffold_script") or case.take("scaffold_script"):
            fix = "put what it makes in a folder under `context.add_dirs`"
            raise UnsupportedError(f"their `scaffold_script` is code, which is never run ({fix})")
        if not (prompt := body or execution.text("prompt")):
            raise MisfitError((), "has no prompt. Write it in prompt.md, or under `execution.prompt` in case.yaml.")
        history = context.text("history_file")
        task = {
            "id": reading.unique(case.text("name") or folder.name),
            "prompt": prompt,
            "tags": case.take("tags"),
            "files": _folders(context, folder),
            "history": read_session(folder / history, reading) if history else [],
            "tools": list(stubs.values()),
            "checks": _checks(case, files, Graders(reading, folder, list(stubs)), reading),
        }
        reading.add(task, Origin(folder))


def _folders(context: Entry, case: Path) -> dict[str, str]:
    sources = [(case / printable(str(name))).resolve() for name in listed(context.take("add_dirs"))]
    if any(case.resolve() not in source.parents or source.name == "graders" for source in sources):
        raise UnsupportedError("their `add_dirs` must be folders inside the case, apart from its graders")
    return {source.relative_to(case.resolve()).as_posix(): str(source) for source in sources}


def _checks(case: Entry, files: dict[str, Path], graders: Graders, reading: Reading) -> list[CheckEntry]:
    checks = []
    for index, written in enumerate(listed(case.take("graders"))):
        try:
            checks += graders.checks_of(written)
        except MisfitError as misfit:
            raise misfit.under("graders", index) from None
    for name, path in children(files["graders"]).items() if "graders" in files else ():
        if not name.endswith(".md"):
            reading.note("These files under `graders` are not used", path.name)
            continue
        written, body = read_markdown(path)
        try:
            checks += graders.checks_of(written, path.stem, body)
        except MisfitError as misfit:
            raise locate(misfit, written, path, read_plain(path)) from None
    names = Counter(check["id"] for check in checks)
    return [check if names[check["id"]] == 1 else check | {"id": ""} for check in checks]
