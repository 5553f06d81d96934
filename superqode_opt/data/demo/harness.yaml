# A small model in process: no key and no server. For a hosted one, add --model openai/gpt-5-mini.
name: demo
flavor: no_tool
model_policy:
  primary: embedded/HuggingFaceTB/SmolLM2-360M-Instruct
  config:
    max_tokens: 40
agents:
  - id: committer
    skills: [commit-subject]
