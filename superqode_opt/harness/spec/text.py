"""Places in the text of a spec: its comments, and the end of its system prompt."""

import json
import re
import textwrap
from dataclasses import replace

import yaml

from superqode_opt.core.text import fold
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.snapshot import plain, split_lines

_COMMENT = re.compile(r"#.*\S|#")


def comments(text: str) -> list[str]:
    """Of valid YAML. A `#` inside a value starts none."""
    text, found, at = plain(text), [], 0
    for token in yaml.scan(text, Loader=yaml.SafeLoader):
        start, end = token.start_mark.index, token.end_mark.index
        found += _COMMENT.findall(text, at, max(at, start))
        if getattr(token, "style", None) in ("|", ">"):
            found += _COMMENT.findall(text[start:end].partition("\n")[0])
        at = max(at, end)
    return found


def is_prose(addition: str) -> bool:
    """Unlike more keys or list items, which a proposer may well add at the end of the file."""
    return not re.match(r"\s*(- +)?[a-z_]+:(\s|$)|[ \t]+\S", addition.lstrip("\n"))


def into_system_prompt(text: str, change: Change) -> Change:
    """The change that adds an appended text to the lead agent's system prompt. Raises AnchorError."""
    text, added = plain(text), plain(change.text).strip("\n")
    lines, agent = split_lines(text), _lead_agent(text)
    key, prompt = _entry(agent, "system_prompt")
    if key is None or not isinstance(prompt, yaml.ScalarNode):
        first_key, first_value = agent.value[0]
        if key or agent.flow_style or not isinstance(first_value, yaml.ScalarNode) or first_value.style in ("|", ">"):
            raise AnchorError("the lead agent has no system_prompt to add it to")
        margin, at = " " * first_key.start_mark.column, first_value.end_mark.line
        block = f"{margin}system_prompt: |-\n{textwrap.indent(added, margin + '  ')}"
        return replace(change, op="insert_after", anchor=lines[at], line=at, text=block)
    first, last = prompt.start_mark.line, prompt.end_mark.line
    if prompt.style in ("|", ">"):
        filled = [at for at in range(first + 1, last + bool(prompt.end_mark.column)) if lines[at].strip()]
        if not filled:
            raise AnchorError("the system prompt is an empty block")
        margin = lines[filled[0]][: -len(lines[filled[0]].lstrip())]
        at = filled[-1]
        return replace(change, op="insert_after", anchor=lines[at], line=at, text=textwrap.indent(added, margin))
    head, tail = lines[first][: prompt.start_mark.column], lines[last][prompt.end_mark.column :].rstrip("\n")
    whole = f"{prompt.value}\n{added}".strip()
    if agent.flow_style:
        written = f"{head}{json.dumps(whole, ensure_ascii=False)}{tail}"
    else:
        written = f"{head.rstrip() or head} |-{tail}\n{textwrap.indent(whole, ' ' * (key.start_mark.column + 2))}"
    return replace(change, op="replace", anchor="".join(lines[first : last + 1]), line=first, text=written)


def _lead_agent(text: str) -> yaml.MappingNode:
    try:
        document = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        raise AnchorError("the text is not valid YAML") from None
    agents = _entry(_entry(document, "harness")[1] or document, "agents")[1]
    agent = agents.value[0] if isinstance(agents, yaml.SequenceNode) and agents.value else agents
    if not isinstance(agent, yaml.MappingNode) or not agent.value:
        raise AnchorError("this file has no agent whose system_prompt could take it")
    return agent


def _entry(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next(((key, value) for key, value in entries if fold(str(key.value)) == name), (None, None))
