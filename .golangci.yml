version: "2"
run:
  build-tags: [browser]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    errcheck:
      # A failed write to the terminal has nowhere left to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    # A package imports only its own level or a lower one.
    depguard:
      rules:
        # The event model and the queue.
        level-1:
          list-mode: lax
          files: ["${base-path}/event/**", "${base-path}/buffer/**", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
        # What the library is built from.
        level-2:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
          allow:
            - github.com/agentotel/agentotel/buffer
            - github.com/agentotel/agentotel/event
            - github.com/agentotel/agentotel/internal/
        # The privacy policy, the run window and the source interfaces.
        level-3:
          list-mode: lax
          files: ["${base-path}/redact/**", "${base-path}/metrics/**", "${base-path}/source/*.go", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
          allow:
            - github.com/agentotel/agentotel/buffer
            - github.com/agentotel/agentotel/event
            - github.com/agentotel/agentotel/internal/
            - github.com/agentotel/agentotel/metrics
            - github.com/agentotel/agentotel/redact
            - github.com/agentotel/agentotel/source$
        # The public library.
        level-4:
          list-mode: lax
          files: ["${base-path}/adapter/*.go", "${base-path}/alert/**", "${base-path}/diagnostics/**", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
          allow:
            - github.com/agentotel/agentotel/buffer
            - github.com/agentotel/agentotel/event
            - github.com/agentotel/agentotel/internal/
            - github.com/agentotel/agentotel/metrics
            - github.com/agentotel/agentotel/redact
        # A source never imports the adapter.
        sources:
          list-mode: lax
          files: ["${base-path}/pi/**", "${base-path}/source/*/**", "!${base-path}/source/sourcetest/**", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
          allow:
            - github.com/agentotel/agentotel/buffer
            - github.com/agentotel/agentotel/event
            - github.com/agentotel/agentotel/internal/
            - github.com/agentotel/agentotel/pi
            - github.com/agentotel/agentotel/source
        # Bindings use public packages only.
        level-5:
          list-mode: lax
          files: ["${base-path}/adapter/adaptertest/**", "${base-path}/integrations/**", "!${base-path}/integrations/internal/fixture/**", "!$test"]
          deny: [{pkg: github.com/agentotel/agentotel/, desc: it is on a higher level in docs/architecture.md}]
          allow:
            - github.com/agentotel/agentotel/adapter
            - github.com/agentotel/agentotel/event
            - github.com/agentotel/agentotel/integrations/
            # A JSON reader, which gives no access to the adapter.
            - github.com/agentotel/agentotel/internal/jsonscan
        # A new agent is one package and one line in the registry.
        registry:
          list-mode: lax
          files:
            - ${base-path}/cmd/**
            - "!${base-path}/cmd/agentotel/internal/registry/**"
            - "!${base-path}/cmd/agentotel/internal/pibridge/**"
            - "!$test"
          deny:
            - {pkg: github.com/agentotel/agentotel/pi, desc: find the source through the registry}
            - {pkg: github.com/agentotel/agentotel/source/, desc: find the source through the registry}
formatters:
  enable: [gofmt]
