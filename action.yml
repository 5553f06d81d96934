name: superqode-opt
description: Fail a pull request whose edit to an agent skill breaks a task that the skill solved before.
branding:
  icon: check-circle
  color: green

inputs:
  max-cost:
    description: The most that one run may spend, in dollars. With neither cap given, it is 10.
    default: ""
  max-rollouts:
    description: The most rollouts of one run. It is the cap for a model that has no price.
    default: ""
  agent:
    description: The agent CLI that your harnesses use, to be installed. claude, codex, opencode or pi, or NAME@VERSION.
    default: ""
  extras:
    description: Extras of superqode-opt to install, such as mcp.
    default: ""
  args:
    description: More flags for `skillopt check`, quoted as in a shell.
    default: ""
  working-directory:
    description: The project's folder.
    default: .
  github-token:
    description: The token that writes the comment. Leave it empty for no comment.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 if nothing is broken, 1 if the check could not be done, and 2 if the gate said no.
    value: ${{ steps.gate.outputs.exit-code }}
  junit:
    description: The path of the result as JUnit XML.
    value: ${{ steps.gate.outputs.junit }}

# Inputs reach the steps as variables, so that none is read as shell. With -I, no file of the request is imported.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install superqode-opt
      shell: bash
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/steps.py" install'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
    - name: Find the changed skills
      id: plan
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/steps.py" plan'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        MAX_COST: ${{ inputs.max-cost }}
        MAX_ROLLOUTS: ${{ inputs.max-rollouts }}
        ARGS: ${{ inputs.args }}
    - if: steps.plan.outputs.spends == 'true' && startsWith(inputs.agent, 'pi')
      uses: actions/setup-node@v6
      with:
        node-version: "22"
        package-manager-cache: false
    - name: Set up the sandbox and the agent
      if: steps.plan.outputs.spends == 'true'
      shell: bash
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/steps.py" prepare'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        AGENT: ${{ inputs.agent }}
    - if: steps.plan.outputs.spends == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.working-directory }}/.superqode/cache-v1
        key: superqode-opt-${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: superqode-opt-${{ github.job }}-
    - name: Gate the changed skills
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/steps.py" gate'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    # A push that was refused, or cancelled by a newer one, is the one that gets a second.
    - if: always() && steps.plan.outputs.spends == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.working-directory }}/.superqode/cache-v1
        key: superqode-opt-${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
    # Only this step gets the token, so no task or harness sees it.
    - name: Report
      shell: bash
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/steps.py" report'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        COMMENT_TOKEN: ${{ inputs.github-token }}
        VARIANT: ${{ inputs.working-directory }} ${{ inputs.agent }} ${{ inputs.args }}
        EXIT_CODE: ${{ steps.gate.outputs.exit-code }}
        CHANGED: ${{ steps.gate.outputs.changed }}
