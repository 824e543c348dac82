# A fixed graph: design, then code and notes side by side, then a review as JSON.
# In an empty folder: muster run -t pipeline.yaml
agents:
  designer:
    instructions: Answer with a short specification.
  developer:
    tools: [bash, file_read, file_write, file_edit]
  reviewer:
    tools: [file_read, glob]
    output_schema:
      type: object
      required: [approved, faults]
      properties:
        approved: {type: boolean}
        faults: {type: array, items: {type: string}}

tasks:
  - id: design
    agent: designer
    description: Specify a Python function slugify(text) that turns a title into a URL segment.
  - id: code
    agent: developer
    description: Write slug.py to the specification, and its unittest tests in test_slug.py.
    depends_on: design
    checks: python3 -m unittest
    retries: 2
  - id: notes
    agent: developer
    description: Write README.md, which shows how to use slugify.
    depends_on: design
  - id: review
    agent: reviewer
    description: Review slug.py, its tests and README.md.
    depends_on: [code, notes]

limits: {tokens: 300000}
