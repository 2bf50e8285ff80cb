version: "2"

run:
  build-tags: [system, node, slow]
  tests: true
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits # start-up time is a target
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        vocabulary:
          files: ["${base-path}/gate/*.go", "!$test"]
          allow: [$gostd]
        gate:
          files: ["${base-path}/gate/**", "!$test"]
          deny:
            - {pkg: readygate/units, desc: imports run one way; see docs/architecture.md}
            - {pkg: readygate/probes, desc: imports run one way; see docs/architecture.md}
            - {pkg: readygate/cmd, desc: imports run one way; see docs/architecture.md}
        units:
          files: ["${base-path}/units/**", "!$test"]
          deny: [{pkg: readygate/probes, desc: imports run one way; see docs/architecture.md}]
        product:
          files: ["${base-path}/{cmd,gate,probes,units}/**", "!$test"]
          deny: [{pkg: readygate/test, desc: the product needs no test code}]
        one-systemd-client:
          files: ["!${base-path}/units/systemd/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/godbus, desc: ask through units/systemd}
            - {pkg: github.com/coreos/go-systemd/v22/dbus, desc: ask through units/systemd}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\..*\.Skip(f|Now)?$
          msg: no test is skipped; give it the build tag "system" or "node"
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling] # Close, Flush, printing and os.Remove

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [readygate]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
