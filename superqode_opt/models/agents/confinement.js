// Keeps the file tools of pi and OpenCode in the workspace, even where a command has made a link that leads out.
// base.py adds `limits`, and exports one of the two plug-ins.

import { lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";

const PI_FILE_TOOLS = ["read", "write", "edit", "grep", "find", "ls"];
const OPENCODE_FILE_TOOLS = ["read", "write", "edit", "apply_patch", "grep", "glob", "list"];
const PATCHED_FILE = /^\s*\*\*\* (?:\w+ File|Move to):(.*)$/gm;

// This throws at a link that leads nowhere, which blocks the call too.
function real(path) {
  if (lstatSync(path, { throwIfNoEntry: false })) return realpathSync(path);
  return join(real(dirname(path)), basename(path));
}

// The tool is handed the very path that was checked, since it may read `~` or `..` in a way of its own.
function inside(path) {
  const found = real(resolve(limits.workspace, path));
  if (!(found + sep).startsWith(limits.workspace + sep)) throw new Error(limits.refusal);
  return found;
}

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function pi(agent) {
  agent.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash") input.command = `exec ${quoted(limits.shell)} -c ${quoted(input.command)}`;
    if (PI_FILE_TOOLS.includes(toolName)) input.path = inside((input.path ?? ".").replace(/^@/, ""));
  });
}

// OpenCode sends the instruction files above a file along with it.
function checkInstructionsAbove(path) {
  for (let folder = dirname(path); folder.length > limits.workspace.length; folder = dirname(folder)) {
    for (const name of ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"]) inside(join(folder, name));
  }
}

async function opencode() {
  async function check({ tool }, { args }) {
    if (!OPENCODE_FILE_TOOLS.includes(tool)) return;
    if (args.path) args.path = inside(args.path);
    if (args.filePath) {
      checkInstructionsAbove(inside(args.filePath));
      args.filePath = inside(args.filePath);
    }
    for (const [, path] of (args.patchText ?? "").matchAll(PATCHED_FILE)) inside(path.trim());
  }
  return { "tool.execute.before": check };
}
