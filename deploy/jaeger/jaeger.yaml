# Jaeger v2 on one machine. See docs/stack.md.

extensions:
  jaeger_storage:
    backends:
      # Badger, because the memory store finds no failed span for error=true
      # and matches several tags only when one span has them all.
      traces:
        badger:
          ephemeral: false
          directories:
            keys: ${env:DATA_DIR:-/var/lib/jaeger}/keys
            values: ${env:DATA_DIR:-/var/lib/jaeger}/values
          ttl:
            spans: ${env:TRACE_RETENTION:-168h}
  jaeger_query:
    enable_tracing: false # or every search adds Jaeger's own spans
    storage:
      traces: traces
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_HTTP_PORT:-16686}
    grpc:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_GRPC_PORT:-16685}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
        # As large as anything that the Collector accepts.
        max_recv_msg_size_mib: 32

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics:
      level: none
  pipelines:
    # No batch processor: Jaeger acknowledges a span once it is stored, and until
    # then the Collector's queue keeps it.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
