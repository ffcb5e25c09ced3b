// A sub-agent tool that reports its child's usage on its result, as pi documents.
const { execFile } = require("node:child_process");
const { promisify } = require("node:util");

module.exports = (pi) => pi.registerTool({
  name: "delegate", label: "Delegate", description: "Runs a sub-agent", parameters: { type: "object", properties: { storage: { type: "string" } } },
  async execute(id, { storage }, _signal, _onUpdate, ctx) {
    const below = ["--session", ctx.sessionManager.getSessionFile().replace(/\.jsonl$/, `/${id}/session.jsonl`)];
    const session = { none: ["--no-session"], below, default: [] }[storage];
    const child = promisify(execFile)(process.execPath, [process.argv[1], "--mode", "json", ...session, "Look"]);
    child.child.stdin.end();
    const events = (await child).stdout.trim().split("\n").map((line) => JSON.parse(line));
    const { usage } = events.findLast(({ type, message }) => type === "message_end" && message.role === "assistant").message;
    return { content: [{ type: "text", text: "Looked." }], details: {}, usage };
  },
});
