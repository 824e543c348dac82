# A team that plans its own work. In an empty folder: muster run -t api-team.yaml
goal: >
  Build a REST API for a to-do list with Python's standard library alone: create, list, update and delete.
  Add unittest tests and make them pass.

# If this fails on the finished work, the coordinator sees its output and can add tasks to mend it.
checks: [python3 -m unittest]

agents:
  architect:
    role: Designs routes, data and errors. Cannot write files
    instructions: Answer with a short design that a developer can build from.
    tools: [file_read, glob]
  developer:
    role: Writes the code and its tests, and runs them
    instructions: Build what you are given. Run the tests before you answer.
    tools: [bash, file_read, file_write, file_edit, grep, glob]
  reviewer:
    role: Reviews finished code. Cannot write files
    instructions: Read the code and name real faults, most serious first.
    tools: [file_read, grep, glob]

shared_memory: true
limits: {agents: 3, tokens: 500000}
