version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    # Unchecked Close, Remove and Print calls.
    presets: [std-error-handling]
    rules:
      # It does not know that the host calls a go:wasmexport.
      - {linters: [unused], path: '(^|/)abi/guest/link_wasip1\.go$'}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
