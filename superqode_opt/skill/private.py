"""What stays out of a skill's snapshot and an agent's sight.

Private files are the user's own: git ignores them, or they are named like a secret. They are never sent, stored,
exported, edited or deleted. Eval files, ours and other tools', and their results would give the tests away.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING

from superqode_opt.core.files import repository_of, run_git, shown_path
from superqode_opt.core.text import listing

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SETTINGS = r"(\.(json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt|pickle))?"
_SECRET_PATH = re.compile(
    rf"""(^|/) (
        \.env([._-][^/]*)? | [^/]+\.env(\.[^/]*)? | \.envrc | \.dev\.vars
      | [^/]+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|token|secrets?|tfvars|tfstate)
      | id_(rsa|dsa|ecdsa|ed25519)[^/]*
      | [._]netrc | \.(npmrc|pypirc|pgpass|my\.cnf|htpasswd|git-credentials|dockercfg|s3cfg) | kubeconfig
      | ([^/]*[._-])? (secrets?|credentials?|creds|passwords?|token|api[_-]?keys?|private[_-]?key) {_SETTINGS}
      | (secrets?|credentials)\.[^/]+\.(json|ya?ml|toml) | (auth|cookies)\.(json|txt)
      | (client[_-]secret|service[_-]?account)[^/]*\.json
      | \.?(secrets|credentials)/[^/.]+{_SETTINGS}
      | \.(ssh|aws|gnupg|kube)/.+
    ) $""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_SECRET = re.compile(r"[._-](example|sample|template|pub)(\.\w+)?$|\.(md|py|[cm]?[jt]s)$", re.IGNORECASE)
_PACKAGE_FOLDERS = {"node_modules", "bower_components", "vendor", "site-packages", "__pypackages__"}

EXPORT_MANIFEST = "superqode-opt.json"
RESULT_MARK = "<!-- superqode-opt result -->"
"""Follows the title of each Markdown report, and the doctype of each page."""
WORK_MARK = ".superqode-opt-work"
"""Lies in the folder beside a page, which holds the files that agents made."""
_DATA = r"\.(?:json|jsonl|ya?ml|csv|tsv)"
_ANYWHERE = re.compile(
    rf"(?:evals|test[-_]prompts|trigger[-_](?:evals?|queries|tests)|eval[-_](?:set|queries|metadata)){_DATA}"
    r"|promptfooconfig\..+|\.promptfoo|\.superqode",
    re.IGNORECASE,
)
# These names mean something else in a project at large.
_IN_A_SKILL = re.compile(
    rf"evals?|evaluations?|eval[-_]results|(?:evals?|evaluations?|test[-_]cases|grading|benchmark){_DATA}|results\.tsv",
    re.IGNORECASE,
)
_RESULT_OPENING = re.compile(
    rb'\s*\{\s*"schema_version": \d+,\s*(?:"name": ".*",\s*)?"(?:tasks_file|ok|live|results|created)":'  # --json
    rb'|<\?xml[^>]*>\s*<testsuites [^>]*name="(?:harness eval|skillopt \w+)"'  # --junit
    rb"|.*\n\n?" + RESULT_MARK.encode() + rb"\n"  # --summary, --page and a run's reports
    rb"|## (?:harness eval|Changed skills): "  # The same, as earlier releases wrote them
    rb"|## .+: (?:passed \()?(?:improved|inconclusive|unchanged|regressed|error)\)?\n"
    rb"|## .+: (?:within bounds|out of bounds|accepted with warnings)\n"
    rb'|\s*\{\s*"evalId":'  # promptfoo's --output
)


def is_named_like_a_secret(path: str) -> bool:
    """Judge a file by its POSIX path. A template, a public key, a document and a program are no secret."""
    return bool(_SECRET_PATH.search(path)) and not _NO_SECRET.search(path)


def holds_packages(folder: Path) -> bool:
    """Whether a package manager filled the folder, as npm does, or pip with `--target`."""
    return folder.name in _PACKAGE_FOLDERS or any(folder.glob("*.dist-info"))


def is_private_in_a_fixture(place: Path) -> bool:
    """Judge an entry of a folder that a task lists.

    A fixture may hold a made-up `.env` on purpose, or files that were generated and not committed. So only a file
    that is both ignored and named like a secret is private there.
    """
    return is_named_like_a_secret(place.name) and PrivateFiles(place.parent.resolve()).is_ignored(place.name)


def private_warning(folder: Path, paths: Collection[str]) -> str:
    return (
        f"{shown_path(folder)}: these stay private, since git ignores them or they are named like a secret: "
        f"{listing(sorted(paths))}. A task that needs one can list it under `files`."
    )


class PrivateFiles:
    """Tells which entries of one folder are the user's own. Paths are POSIX ones, from that folder."""

    def __init__(self, folder: Path, *, nothing_ignored: bool = False) -> None:
        """A caller that knows that git ignores nothing in the folder spares two calls of git."""
        if nothing_ignored:
            self._listed_by_git = set()
        self.folder = folder
        self._rules: dict[Path, GitIgnoreSpec | None] = {}
        self._packages: dict[PurePosixPath, bool] = {}

    def __contains__(self, path: str) -> bool:
        """Installed packages belong to nobody, whatever their files are called."""
        place = self.folder / path
        is_secret = is_named_like_a_secret(path) and not place.is_dir()
        if not is_secret and not self.is_ignored(path):
            return False
        return not self._is_in_packages(path)

    def is_ignored(self, path: str) -> bool:
        """A rule that ignores the folder as a whole says nothing about any one file in it."""
        if self._listed_by_git is None:
            return self._matches_a_rule(path)
        return any(place.as_posix() in self._listed_by_git for place in _with_parents(path))

    def _is_in_packages(self, path: str) -> bool:
        for place in _with_parents(path):
            if place not in self._packages:
                self._packages[place] = holds_packages(self.folder / place)
            if self._packages[place]:
                return True
        return False

    @cached_property
    def _repository(self) -> Path | None:
        return repository_of(self.folder)

    @cached_property
    def _listed_by_git(self) -> set[str] | None:
        """None where git cannot tell: there is no repository or no git, or it ignores the folder as a whole."""
        if self._repository is None:
            return None
        try:
            probe = run_git(self.folder, "--no-literal-pathspecs", "check-ignore", "--quiet", "SKILL.md")
            found = run_git(self.folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        except OSError:
            return None
        if probe.returncode != 1 or found.returncode:
            return None
        return {name.removesuffix("/") for name in os.fsdecode(found.stdout).split("\0")}

    def _matches_a_rule(self, path: str) -> bool:
        """The nearest `.gitignore` that has a rule for the path decides."""
        place = self.folder / path
        ending = "/" if place.is_dir() else ""
        for above in place.parents:
            if above not in self._rules:
                self._rules[above] = self._read_rules(above)
            rules = self._rules[above]
            if rules:
                ignored = rules.check_file(place.relative_to(above).as_posix() + ending).include
                if ignored is not None:
                    return ignored
            if above == (self._repository or self.folder):
                break
        return False

    def _read_rules(self, above: Path) -> "GitIgnoreSpec | None":
        file = above / ".gitignore"
        if not file.is_file():
            return None
        from pathspec import GitIgnoreSpec

        whole = ""
        if self.folder.is_relative_to(above):
            whole = (self.folder / "SKILL.md").relative_to(above).as_posix()
        lines = []
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            try:
                rule = GitIgnoreSpec.from_lines([line])
            except (ValueError, re.error):  # git passes over a malformed line too.
                continue
            if not (whole and rule.match_file(whole)):
                lines.append(line)
        return GitIgnoreSpec.from_lines(lines)


def _with_parents(path: str) -> list[PurePosixPath]:
    place = PurePosixPath(path)
    return [place, *place.parents[:-1]]


def is_eval_name(name: str) -> bool:
    """Whether a file or folder of this name is an eval file or a result, wherever it lies."""
    return bool(_ANYWHERE.fullmatch(name))


def is_eval_path(in_skill: PurePath) -> bool:
    """The same for a path that starts at a skill's folder."""
    return bool(_IN_A_SKILL.fullmatch(in_skill.parts[0])) or any(map(is_eval_name, in_skill.parts))


def holds_evals(folder: Path) -> bool:
    """A run or an export of ours, skill-creator's results, or a Claude Code plugin's cases."""
    if (folder / EXPORT_MANIFEST).is_file() or (folder / WORK_MARK).is_file():
        return True
    if folder.name.endswith("-workspace"):
        return (folder / "iteration-1").is_dir()
    return is_run(folder) or (folder.name == "evals" and (folder.parent / ".claude-plugin").is_dir())


def is_run(folder: Path) -> bool:
    """`--output` can put a run anywhere."""
    return (folder / "baseline").is_dir() and any((folder / name).exists() for name in ("journal.jsonl", "staged"))


def is_saved_result(path: str, status: os.stat_result) -> bool:
    """Told by its first bytes, since the user chooses its name."""
    return _opens_as_result(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=100_000)
def _opens_as_result(path: str, *_version: int) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return bool(_RESULT_OPENING.match(file.read(2000)))
    return False
