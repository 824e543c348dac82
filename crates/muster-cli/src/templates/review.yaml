goal: Review the code in this folder, and list its real faults, most serious first.

agents:
  reviewer:
    instructions: Read the code. Give each fault with its file, its line and a case that shows it.
    tools: [file_read, grep, glob]    # nothing that writes

# These have no dependencies, so they run side by side. The coordinator joins their answers.
tasks:
  - {id: correctness, description: Look for wrong results and unhandled errors.}
  - {id: security, description: Look for untrusted input that is run or secrets that leak.}
  - {id: tests, description: Look for behaviour that no test covers.}
