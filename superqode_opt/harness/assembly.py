"""Fitting a harness to its tasks: the helpers that they need, what stops the run, and what a plan warns of."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from superqode_opt.core.errors import InputError
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import flag_of, listing, one_line, printable, same_skill
from superqode_opt.core.transcript import medium_of
from superqode_opt.harness.conversation import UserPlayer
from superqode_opt.harness.harness import Harness, Obstacle
from superqode_opt.harness.judge import Judge
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.prompts import files_without_text, invocation, media_taken, only_asks_what_loads
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.runtimes.tools import PERMISSIONS, TOOLS
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model
from superqode_opt.models.connect import Connection
from superqode_opt.models.providers import describe_server
from superqode_opt.sandbox.shell import OR_AGENT_ALONE, OR_NONE, sandbox_problem
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.links import linked_scripts
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.judge_check import Judged, needs_a_judge, statements_of
from superqode_opt.tasks.task import Check, Task, missing_inputs
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, SkillChosen, SkillUsed, same_tool
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command, FileContains, FileExists

# A statement is prose, so only its plainest forms are read.
_CALLS = re.compile(r"\s*(?:the (?:agent|assistant|model) )?(?:calls|invokes|uses) ", re.IGNORECASE)
_A_TOOL = re.compile(r"(?:the )?[`\"']?\w+[_-][\w-]+[`\"']? tool\b")
_MCP = re.compile(r"\bMCP\b")
_FILE = r"[`\"']?[\w./-]+\.[a-z]\w{0,4}[`\"']?"
_WRITES = re.compile(
    rf"\s*(?:(?:a |the )?(?:file )?{_FILE} (?:file )?(?:was|is) (?:written|created|saved)"
    rf"|(?:creates|writes|saves) (?:a |the )?file {_FILE})",
    re.IGNORECASE,
)
_NOT_OFFERED = {"claude": ("askuserquestion",), "codex": ("spawn_agent", "agent")}
"""No person is there to be asked, and the work of Codex's sub-agents cannot be seen."""
_GIVE_TOOLS = "Give the task stubs under `tools`, or name a server under runtime.config.mcp_servers."

_MOST_OBSTACLES_NAMED = 10


def build_harness(
    spec: Spec,
    options: HarnessOptions,
    *,
    skill: Skill | None = None,
    bounded: bool = False,
    tasks: Sequence[Task] = (),
    judge: Judge | None = None,
    player: UserPlayer | None = None,
    rivals: Sequence[Skill] | None = None,
) -> Harness:
    """Calls no model and needs no key. `bounded` limits each reply, so that a cost cap can hold.

    What the `tasks` need and do not get is among its blockers. Harnesses that are compared share the first's `judge`
    and `player`. `rivals` take the place of the project's other skills.
    """
    spec, note = default_spec_for(tasks, spec, options, skill)
    harness = Harness(spec, options, skill, bounded, rivals)
    unmet = _unmet_needs(harness, list(map(harness.with_steps, tasks)))
    harness.blockers = tuple(dict.fromkeys((*_unsupported(harness, spec), *harness.blockers, *unmet)))
    judged = [task.id for task in tasks if needs_a_judge(task)]
    if not judge and (connection := _helper(harness, options, "judge_lm", "A judge must grade", judged)):
        # What the spec says that its own model takes holds for that model as the judge too.
        media = harness.media if connection.model == harness.model else media_taken(connection.model, None)
        judge = Judge(connection, bounded, "image" in media, harness.policy.for_checks().sandboxed)
    played = [task.id for task in tasks if task.user]
    if not player and (connection := _helper(harness, options, "user_lm", "It must play the user of", played)):
        player = UserPlayer(connection, bounded)
    harness.judge = judge
    harness.player = player
    harness.traits = tuple(_traits(harness, skill, tasks))
    harness.reaches = tuple(dict.fromkeys(_reaches(harness, spec, tasks)))
    harness.obstacles = tuple(obstacle for task in tasks for obstacle in _obstacles_of(harness, task))
    warnings = [note, *spec.warnings, *harness.warnings]
    warnings += [f"Harness {spec.name}{text}" for text in _without_effect(harness, spec, options)]
    if harness.workspaces:
        warnings += harness.workspaces.warnings()
    harness.warnings = tuple(filter(None, dict.fromkeys(warnings + _as_warnings(harness.obstacles))))
    return harness


def default_spec_for(
    tasks: Sequence[Task], spec: Spec, options: HarnessOptions, skill: Skill | None
) -> tuple[Spec, str]:
    """The built-in agent runs a trigger set and, with no spec file, any task that checks an agent's work."""
    if (options.runtime or spec.runtime.backend).strip().lower() != "builtin":
        return spec, ""
    only_queries = all(map(only_asks_what_loads, tasks))
    if spec.model_fields_set:
        if spec.flavor == "no_tool" and tasks and only_queries:
            note = f"Only an agent loads skills, so the built-in agent runs these queries on {spec.name}'s model."
            return spec.model_copy(update={"flavor": "coding"}), note
        return spec, ""
    checks = [check for task in tasks for check in _workspace_checks(task)]
    scripts = linked_scripts(skill.snapshot) if skill else []
    runs_commands = any(task.setup or _names_one_of(scripts, task) for task in tasks)
    if not checks and not runs_commands:
        return spec, ""
    checks_commands = any(isinstance(check, (Command, *TOOL_CHECKS)) for check in checks)
    shell = runs_commands or checks_commands or bool(scripts and not only_queries)
    agent = Spec.model_validate({"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": shell}})
    tools = "file tools and a shell" if shell else "file tools"
    return agent, f"The tasks check an agent's work, so the built-in agent runs them, with {tools}."


def _names_one_of(scripts: Sequence[str], task: Task) -> bool:
    said = " ".join((task.prompt, *(check.statement for check in statements_of(task))))
    return any(posixpath.basename(script) in said for script in scripts)


def _workspace_checks(task: Task) -> Iterator[Check]:
    """A plain model can be offered the task's stubs, so a check of those needs no workspace."""
    for check in task.checks:
        if isinstance(check, TOOL_CHECKS):
            if not all(_is_stub(name, task) for name in check.tools_named):
                yield check
        elif isinstance(check, (*WORKSPACE_CHECKS, SkillUsed)):
            yield check


def _helper(harness: Harness, options: HarnessOptions, key: str, need: str, ids: list[str]) -> Connection | None:
    """The judge's or the played user's model, for the tasks of these ids. Where there is none, a blocker says why."""
    flag = flag_of(key)
    if not ids or (harness.runtime is None and not getattr(options, key)):  # A blocker already asks for that model.
        return None
    try:
        if (model := assistant_model(flag, getattr(options, key), harness)) is None:
            raise InputError(f"{flag} is none. Name a model or an agent CLI.")
    except InputError as error:
        harness.blockers += (f"{error} {need} {listing(ids)}.",)
        return None
    return Connection(model, options.model_timeout, options.max_workers)


def _traits(harness: Harness, skill: Skill | None, tasks: Sequence[Task]) -> Iterator[str]:
    if harness.media and any(media_type for task in tasks for *_, media_type in files_without_text(task)):
        yield from sorted(harness.media)
    if skill is None or harness.workspaces is None or harness.kind == "command":
        return
    if is_manual_only(skill.text) or any(invocation(task, skill.name, skill.text) for task in tasks):
        yield "invokes the skill"


def _reaches(harness: Harness, spec: Spec, tasks: Sequence[Task]) -> Iterator[str]:
    if harness.kind == "command":
        yield f"`{one_line(shlex.join(spec.runtime.config.command), 60)}`, unconfined, with all your variables"
    else:
        yield from filter(None, (describe_server(model) for model in harness.models if model))
        yield from (server.describe() for server in harness.servers)
        if not harness.policy.sandboxed:
            yield "commands that no sandbox confines"
    if online := {f"`{one_line(step.command, 40)}`": None for task in tasks for step in task.setup if step.network}:
        yield f"any host, in the setup {listing(list(online), 3)}"
    helpers = filter(None, (harness.judge, harness.player))
    yield from filter(None, (describe_server(helper.connection.model) for helper in helpers))


def _unsupported(harness: Harness, spec: Spec) -> Iterator[str]:
    parts = {
        f"the {harness.kind} runtime": harness.kind not in ("builtin", "command", *AGENTS),
        "the decision flavor": spec.flavor == "decision" and harness.kind == "builtin",
        f"the {spec.workflow.mode} workflow": spec.workflow.mode not in ("single", "chain", "parallel"),
    }
    if given := _given(parts):
        fix = "To measure it, wrap it in a script and use the `command` runtime."
        yield f"Harness {spec.name} uses {given}, which superqode-opt cannot run. {fix}"
    if harness.kind == "command" and not spec.runtime.config.command:
        yield f"Harness {spec.name} has no command to run. Add runtime.config.command, a list of arguments."
    if harness.workspaces and harness.kind == "builtin":
        for model in filter(_calls_no_tools, harness.models):
            yield f"{model} cannot call the built-in agent's tools. Use a served model, --runtime or `flavor: no_tool`."
        if "bash" in harness.tools and (problem := sandbox_problem(harness.policy, harness.workspaces.parent)):
            yield problem


def _calls_no_tools(model: Model | None) -> bool:
    return model is not None and model.provider in ("embedded", *AGENTS)


def _unmet_needs(harness: Harness, tasks: Sequence[Task]) -> Iterator[str]:
    def where(test: Callable[[Task], object]) -> str:
        return listing([task.id for task in tasks if test(task)])

    name = harness.name
    yield from missing_inputs(tasks)
    offers_no_stubs = harness.kind == "command" or (harness.kind == "builtin" and _calls_no_tools(harness.model))
    if offers_no_stubs and (ids := where(lambda task: task.tools)):
        yield f"Harness {name} cannot offer the stub tools of these tasks: {ids}. Use a served model or an agent CLI."
    if harness.workspaces:
        yield from _unmet_in_a_workspace(harness.workspaces, tasks)
    elif ids := where(lambda task: task.setup or any(_workspace_checks(task))):
        yield (
            f"Harness {name} is no_tool, with no workspace to set up or check for these tasks: {ids}. "
            "Make it `flavor: coding` in the spec, for the built-in agent on a served model, "
            f"or give --runtime an agent CLI: {', '.join(AGENTS)}."
        )


def _unmet_in_a_workspace(workspaces: Workspaces, tasks: Sequence[Task]) -> Iterator[str]:
    def having(test: Callable[[Check], bool]) -> str:
        return listing([task.id for task in tasks if any(map(test, task.checks))])

    owners = {source: task for task in tasks for source in task.files.values()}
    if forbidden := [str(source) for source, task in owners.items() if workspaces.forbids(source, task)]:
        yield f"A workspace may not hold the task file, evals, a run or the live skill. Take out: {listing(forbidden)}."
    if workspaces.runtime == "command" and (ids := having(lambda check: isinstance(check, (*TOOL_CHECKS, SkillUsed)))):
        yield f"The command runtime reports no tools or skills, which these tasks check: {ids}. Use another runtime."
    if not workspaces.under_test and (ids := having(lambda c: isinstance(c, SkillUsed) and not c.subject(None))):
        yield f"These tasks ask whether the skill under test is loaded, and there is none: {ids}. Give --skill."
    if any(task.setup for task in tasks) or having(lambda check: isinstance(check, Command)):
        advice = OR_AGENT_ALONE if workspaces.runtime in AGENTS else OR_NONE
        if problem := sandbox_problem(workspaces.policy.for_checks(), workspaces.parent, advice=advice):
            yield problem


def _without_effect(harness: Harness, spec: Spec, options: HarnessOptions) -> Iterator[str]:
    """What the spec or the flags ask for in vain. Each text follows the harness's name."""
    if spec.workflow.mode == "single" and len(spec.agents) > 1:
        yield f": a single workflow runs only its first agent, {spec.lead_agent.id}."
    started = {server.name for server in harness.servers}
    if idle := [name for name in spec.runtime.config.mcp_servers or () if name not in started]:
        need = "A server needs a `command`, `flavor: coding` and a runtime other than `command`."
        yield f" does not start these MCP servers: {listing(idle)}. {need}"
    if harness.policy.sandbox not in (None, "none", "agent", "bubblewrap", "bwrap"):
        yield f": bubblewrap takes the place of the {harness.policy.sandbox} sandbox."
    tools = [name for agent in spec.running_agents for name in agent.tools or ()]
    if given := _given(_not_passed_on(harness, spec, options, tools)):
        user = f"the {harness.kind} runtime" if harness.workspaces else "a no_tool model, which has no workspace,"
        yield f": {user} does not use {given}."
    if harness.workspaces and harness.kind != "command":
        yield from _not_permitted(harness.policy, harness.workspaces.under_test, tools)


def _not_permitted(policy: Policy, tested: Skill | None, tools: Sequence[str]) -> Iterator[str]:
    if tested and not policy.allow_shell and (scripts := linked_scripts(tested.snapshot)):
        yield f" has no shell to run {listing(scripts)}. Set `allow_shell: true` under execution_policy."
    for name in tools:
        if (key := PERMISSIONS.get(tool_kind(name))) and not getattr(policy, key):
            yield f": the tool {name} needs `{key}: true` under execution_policy."


def _not_passed_on(harness: Harness, spec: Spec, options: HarnessOptions, tools: Sequence[str]) -> dict[str, object]:
    settings = spec.model_policy
    config = settings.config
    own: dict[str, object] = {"max_rollout_cost": config.max_rollout_cost and harness.kind not in AGENTS}
    if harness.workspaces is None:
        own |= {"agents.tools": tools, "checks.custom_steps": spec.checks.active_steps}
        return own | {"--working-dir": options.working_dir, "--sandbox": options.sandbox}
    if harness.kind == "builtin":
        return own | {f"the tool {name}": tool_kind(name) not in TOOLS and not harness.servers for name in tools}
    own |= {key: getattr(config, key) for key in ("base_url", "headers", "service_tier", "max_tokens", "inputs")}
    own |= {"temperature": settings.temperature is not None, "reasoning": settings.reasoning}
    if harness.kind == "command":
        own |= {"price": config.price, "agents.tools": tools}
        own["max_iterations"] = config.max_iterations or any(agent.max_iterations for agent in spec.running_agents)
    return own


def _given(settings: Mapping[str, object]) -> str:
    return ", ".join(name for name, value in settings.items() if value)


def _as_warnings(obstacles: Sequence[Obstacle]) -> list[str]:
    ids: dict[str, dict[str, None]] = {}
    for each in obstacles:
        ids.setdefault(each.message, {})[each.task_id] = None
    found = [printable(f"{message} This affects: {listing(list(names))}.") for message, names in ids.items()]
    if len(found) > _MOST_OBSTACLES_NAMED:
        found[_MOST_OBSTACLES_NAMED:] = ["More tasks cannot be done. `tasks audit` lists them."]
    return found


def _obstacles_of(harness: Harness, task: Task) -> Iterator[Obstacle]:
    if harness.kind == "command":
        return
    for check in task.checks:
        for text in _absent_tools(harness, check, task):
            yield Obstacle("absent_tool", task.id, text)
        if isinstance(check, SkillUsed) and check.expected and (text := _unloadable(harness, check, task)):
            yield Obstacle("unloadable_skill", task.id, text)
    if not (task.tools or harness.servers) and any(map(_is_about_an_outside_tool, statements_of(task))):
        text = f"The judge is asked about calls of tools that the harness does not have. {_GIVE_TOOLS}"
        yield Obstacle("absent_tool", task.id, text)
    if harness.kind != "builtin" or "bash" in harness.tools or harness.servers:
        return  # It has its own ways to look into a file.
    for name, _, media_type in files_without_text(task):
        if media_type is None:
            why = "which is not text. Convert it, or use an agent with a shell."
        elif (medium := medium_of(media_type)) not in harness.media:
            fix = f"If it takes such files, add `inputs: [{medium}]` under model_policy.config."
            why = f"since it is not known to take {medium} files. {fix}"
        else:
            continue
        yield Obstacle("unseen_file", task.id, f"The model cannot see {name}, {why}")


def _is_stub(name: str, task: Task) -> bool:
    return any(same_tool(name, stub.name) for stub in task.tools)


def _absent_tools(harness: Harness, check: Check, task: Task) -> Iterator[str]:
    about_a_file = isinstance(check, Judged) and _WRITES.match(check.statement)
    if harness.workspaces is None:
        if about_a_file and not task.tools:
            yield "The judge is asked about a written file, and a no_tool model writes none. Use `flavor: coding`."
    elif about_a_file or isinstance(check, FileExists | FileContains):
        shell_writes = "bash" in harness.tools and (harness.policy.allow_write or not harness.policy.sandboxed)
        if not (shell_writes or harness.servers or harness.tools & {"write_file", "edit_file"}):
            yield f"The agent cannot write the files that tasks check. {_grant('write_file', harness.policy)}"
    elif isinstance(check, TOOL_CHECKS):
        for name in check.tools_named:
            if not _is_stub(name, task):
                yield from _absent(harness, name, check.kind, task, check.needs_a_call)


def _absent(harness: Harness, name: str, asker: str, task: Task, needed: bool) -> Iterator[str]:
    tool = tool_kind(name)
    stubs = [stub.name for stub in task.tools]
    if not needed:  # To forbid a tool that only another harness has is no mistake, but to misspell a stub is.
        if tool not in TOOLS and not harness.servers and (close := get_close_matches(name, stubs, 1, 0.75)):
            yield f"{asker} names {name}, which is no tool, so it cannot fail. Did you mean {close[0]}?"
    elif tool in _NOT_OFFERED.get(harness.kind, ()):
        yield f"{asker} names {name}, which {harness.kind} does not have in a rollout. Check its result instead."
    elif tool.startswith("mcp__"):
        if not any(tool.startswith(f"mcp__{server.name.lower()}__") for server in harness.servers):
            yield f"{asker} names {name}, and the spec has no such server. {_GIVE_TOOLS}"
    elif harness.servers:
        return  # Only a running server can say which tools it has.
    elif tool in PERMISSIONS and tool not in harness.tools:
        yield f"The agent does not have {name}, which {asker} asks for. {_grant(tool, harness.policy)}"
    elif harness.kind == "builtin" and tool not in TOOLS:
        known = ", ".join((*stubs, *TOOLS))
        yield f"{asker} names {name}, and there is no such tool. Use one of: {known}. Or add a stub."


def _unloadable(harness: Harness, check: SkillUsed, task: Task) -> str:
    workspaces = harness.workspaces
    name = check.subject(harness.skill_name)
    if workspaces is None or name is None or isinstance(check, SkillChosen):  # Those come with their skills.
        return ""
    tested = workspaces.under_test
    skills = filter(None, (tested, *workspaces.listed, *workspaces.rivals))
    if (skill := next((skill for skill in skills if same_skill(name, skill.name)), None)) is None:
        return f"skill_used names {name}, and there is no such skill. `skills list` shows the skills."
    if is_manual_only(skill.text) and (skill is not tested or invocation(task, skill.name, skill.text) is None):
        return (
            f"{skill.name} has `disable-model-invocation: true`, so Claude Code, pi and the built-in agent never "
            "load it by themselves, whatever its description. Remove that line, or test what the skill does."
        )
    return ""


def _is_about_an_outside_tool(check: Judged) -> bool:
    if (call := _CALLS.match(check.statement)) is None:
        return False
    return bool(_A_TOOL.match(check.statement, call.end()) or _MCP.search(f"{check.statement} {check.context}"))


def _grant(tool: str, policy: Policy) -> str:
    if getattr(policy, PERMISSIONS[tool]):
        return f"Add {tool} to the agent's `tools`."
    return f"Set `{PERMISSIONS[tool]}: true` under execution_policy."
