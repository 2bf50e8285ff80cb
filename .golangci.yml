version: "2"

run:
  build-tags: [system, node]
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
        engine:
          files: ["${base-path}/gate/*.go", "!$test"]
          allow: [$gostd]
        basics:
          files: ["${base-path}/gate/{boot,cluster,disk,option,textfile,config,lock,bypass,history}/*.go", "!$test"]
          list-mode: lax
          allow: [readygate/gate$, readygate/gate/boot, readygate/gate/cluster, readygate/gate/disk, readygate/gate/option, readygate/gate/textfile]
          deny: [{pkg: readygate/, desc: imports point inward; see docs/architecture.md}]
        record:
          files: ["${base-path}/gate/{api,metrics}/*.go", "!$test"]
          list-mode: lax
          allow: [readygate/gate$, readygate/gate/boot, readygate/gate/cluster, readygate/gate/disk, readygate/gate/option, readygate/gate/textfile, readygate/gate/api, readygate/gate/bypass, readygate/gate/history, readygate/gate/lock]
          deny: [{pkg: readygate/, desc: imports point inward; see docs/architecture.md}]
        units:
          files: ["${base-path}/units/**", "!$test"]
          list-mode: lax
          allow: [readygate/gate$, readygate/gate/boot, readygate/gate/cluster, readygate/gate/disk, readygate/gate/option, readygate/gate/textfile, readygate/gate/api, readygate/gate/bypass, readygate/gate/history, readygate/gate/lock, readygate/units]
          deny: [{pkg: readygate/, desc: imports point inward; see docs/architecture.md}]
        probes:
          files: ["${base-path}/probes/**", "!**/probetest/**", "!$test"]
          list-mode: lax
          allow: [readygate/gate$, readygate/gate/boot, readygate/gate/cluster, readygate/gate/disk, readygate/gate/option, readygate/gate/textfile, readygate/gate/lock, readygate/probes, readygate/units/]
          deny: [{pkg: readygate/, desc: imports point inward; see docs/architecture.md}]
        host:
          files: ["${base-path}/gate/{host,turns}/*.go", "!$test"]
          deny:
            - {pkg: readygate/gate/wait, desc: imports point inward; see docs/architecture.md}
            - {pkg: readygate/gate/guard, desc: imports point inward; see docs/architecture.md}
        commands:
          files: ["${base-path}/cmd/**", "!$test"]
          deny: [{pkg: readygate/test, desc: the product needs no test code}]
        product:
          files: ["${base-path}/gate/**", "!$test"]
          deny:
            - {pkg: readygate/cmd, desc: commands only parse and print}
            - {pkg: readygate/test, desc: the product needs no test code}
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
