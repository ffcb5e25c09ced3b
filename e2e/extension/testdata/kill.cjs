// Kills pi at its first tool call, which directly follows the end of a request.
module.exports = (pi) => pi.on("tool_call", () => process.kill(process.pid, "SIGKILL"));
