// An extension that keeps pi's file tools in the workspace, and runs its commands in our sandbox.
// pi.py puts `limits` in front of this text.

import { lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";

const FILE_TOOLS = ["read", "write", "edit", "grep", "find", "ls"];

// This throws at a link that leads nowhere, and pi then blocks the call.
function real(path) {
  if (lstatSync(path, { throwIfNoEntry: false })) return realpathSync(path);
  return join(real(dirname(path)), basename(path));
}

function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

export default (pi) => {
  pi.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash") {
      input.command = `exec ${quoted(limits.shell)} -c ${quoted(input.command)}`;
    } else if (FILE_TOOLS.includes(toolName)) {
      // pi gives `~`, `@` and `file://` a meaning, so it is handed the very path that was checked.
      input.path = real(resolve(limits.workspace, (input.path ?? ".").replace(/^@/, "")));
      if (!(input.path + sep).startsWith(limits.workspace + sep)) return { block: true, reason: limits.refusal };
    }
  });
};
