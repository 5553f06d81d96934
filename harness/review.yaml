# Reviews a diff with a hosted model and no tools. Needs OPENAI_API_KEY; --model provider/model picks another.
name: review
flavor: no_tool
model_policy:
  primary: openai/gpt-5-mini
agents:
  - id: reviewer
    system_prompt: You review changes to a production code base. The diff is all that you can see.
    skills: [review]
