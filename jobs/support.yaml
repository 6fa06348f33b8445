# Scores answers that were recorded elsewhere, so it needs no model, server or key.
suites:
  - path: support.csv
    columns: {input: Question}
    metrics: [{metric: word_limit, limit: 20}, tool_correctness]
gates:
  - {metric: word_limit, at_least: 1}
