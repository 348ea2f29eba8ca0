version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Unchecked errors from Close, from removing a file and from printing.
      - std-error-handling
    rules:
      # Cluster tests import their steps with a dot, so that they read as manifests.
      - linters: [revive]
        text: "^dot-imports"
        source: "test/story"

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/davit-k8s/davit

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
