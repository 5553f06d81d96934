name: debug
description: The built-in agent, with file tools and a sandboxed shell.
flavor: coding
model_policy:
  primary: openai/gpt-5-mini
execution_policy:
  allow_write: true
  allow_shell: true
agents:
  - id: main
    system_prompt: You maintain a small Python library.
    skills: [debug]
    max_iterations: 12
