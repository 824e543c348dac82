# A muster team. Every key is optional, and `muster check` tests the file without running it.
# For completion in an editor, run `muster schema > muster.schema.json` and start this file with
# a comment that says `yaml-language-server: $schema=muster.schema.json`.

# Left out: MUSTER_MODEL, or the first provider whose key is set. A list is a fallback order.
# model: anthropic/claude-sonnet-5-6

limits:
  agents: 5           # tasks at once
  tokens: 1000000     # the run pauses before it would pass this
  # cost: 5.00        # the same in US dollars
