// A bare pi Agent with agentotel as its pi-telemetry backend. See docs/pi-telemetry.md.
//
//   node main.mjs BASE_URL MODEL     any OpenAI-compatible server; its key, if it needs one, in OPENAI_API_KEY
import { Agent } from "@earendil-works/pi-agent-core";
import { createModels, createProvider } from "@earendil-works/pi-ai";
import { stream, streamSimple } from "@earendil-works/pi-ai/api/openai-completions";
import { createTelemetry } from "agentotel-pi-telemetry";

const [baseUrl, id] = process.argv.slice(2);
const model = {
  id, name: id, baseUrl, provider: "local", api: "openai-completions", reasoning: false, input: ["text"],
  contextWindow: 32000, maxTokens: 1024, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};
const apiKey = { name: "key", resolve: async () => ({ auth: { apiKey: process.env.OPENAI_API_KEY ?? "none" } }) };
const models = createModels();
models.setProvider(createProvider({ id: "local", name: "local", auth: { apiKey }, models: [model], api: { stream, streamSimple } }));

const clock = {
  name: "clock", label: "Clock", description: "Tells the time", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: new Date().toISOString() }], details: {} }),
};

const telemetry = createTelemetry();
const agent = new Agent({
  initialState: { systemPrompt: "Use your tools.", model, tools: [clock] },
  // pi-ai takes the parent of its spans with each request.
  streamFn: (model, context, options) => models.streamSimple(model, context, { ...options, telemetry: observation.context }),
});
const observation = telemetry.observe(agent);

await agent.prompt("What time is it?");
observation.end();
const reply = agent.state.messages.at(-1);
console.log(reply.errorMessage ?? reply.content.map((part) => part.text ?? "").join(""));
await telemetry.close();
