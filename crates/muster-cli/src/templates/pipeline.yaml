agents:
  developer:
    tools: [bash, file_read, file_write, file_edit, grep, glob]
  writer:
    tools: [file_read, file_write, file_edit, glob]

tasks:
  - id: build
    agent: developer
    description: Write greet.py, which prints a greeting for the name that it is given.
    checks:           # muster runs these itself; the task is done only when they pass
      - python3 greet.py Ada | grep Ada
    retries: 2        # each new attempt is shown why the last one failed
    timeout: 10m
  - id: document
    agent: writer
    description: Write USAGE.md, which says how to use greet.py.
    depends_on: [build]   # waits for it, and is shown its answer
