version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    # Unchecked Close, Remove and Print calls.
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
