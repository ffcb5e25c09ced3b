// Runs pi-telemetry's own suite. Spans are read from the OTLP backend, through the URL in argv;
// single measurements from the copy of the bridge's input that TAP names.
import { ok } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { createTelemetryAdapterConformance } from "@earendil-works/pi-telemetry/testing";
import { createTelemetry } from "agentotel-pi-telemetry";

const carrier = (trace, span) => ({ traceparent: `00-${trace}-${span}-01` });

async function fixture() {
  const service = randomUUID();
  const telemetry = createTelemetry({ env: { OTEL_SERVICE_NAME: service, TAP: service } });
  ok(telemetry.metrics && telemetry.propagation, "without these, five cases would return early");
  return {
    context: telemetry,
    metrics: telemetry.metrics,
    propagation: telemetry.propagation,
    async getSpans() {
      ok(await telemetry.flush(20000));
      const spans = await (await fetch(`${process.argv[2]}/${service}`)).json();
      ok(spans.length > 0);
      const number = (id) => spans.findIndex((span) => span.id === id) + 1 || null;
      return spans.map(({ trace, id, parent, name, attributes: { "error.type": type, ...attributes }, events, links, failed, message }) => ({
        id: number(id), parentId: number(parent), name, attributes, events, settled: true, endSequence: number(id),
        context: carrier(trace, id), parentContext: parent ? carrier(trace, parent) : null,
        links: links.map((link) => ({ context: carrier(link.trace, link.id), attributes: link.attributes })),
        status: failed ? { status: "error", error: { name: type, message } } : { status: "ok" },
      }));
    },
    async getMetrics() {
      ok(await telemetry.flush(20000));
      while (!readFileSync(service, "utf8").includes('"flush"')) await setTimeout(5); // tee writes its file second
      return readFileSync(service, "utf8").trim().split("\n").map((line) => JSON.parse(line))
        .filter((line) => line.type === "measurement")
        .map((line) => ({ ...line, context: line.exemplar ? { traceparent: line.exemplar } : null }));
    },
    [Symbol.asyncDispose]: () => telemetry.close(20000),
  };
}

for (const { group, name, run } of createTelemetryAdapterConformance(fixture)) {
  await run();
  console.log(`passed: ${group}: ${name}`);
}
