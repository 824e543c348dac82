agents:
  architect:
    role: Designs larger changes. Cannot write files    # the coordinator picks agents by their roles
    instructions: Read the files that matter, then answer with a short design.
    tools: [file_read, grep, glob]
  developer:
    role: Writes code and tests, and runs them
    instructions: Do your task with your tools, run the tests, then say briefly what you did.
    tools: [bash, file_read, file_write, file_edit, grep, glob]
    # memory: true    # recalls its own earlier work in this folder
  reviewer:
    role: Reviews finished work. Cannot write files
    instructions: Read the changed files and report real faults, or say that you found none.
    tools: [file_read, grep, glob]

shared_memory: true   # a blackboard for all agents
approve: [plan]       # wait for you before the work starts; add `bash` to see each command
