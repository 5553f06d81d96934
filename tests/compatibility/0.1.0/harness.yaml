version: 1
name: referee
flavor: no_tool
model_policy:
  primary: task
  config: {provider: openai, base_url: "http://127.0.0.1:9/v1"}
agents:
  - id: main
    system_prompt: You answer tickets.
    skills: [house-style]
