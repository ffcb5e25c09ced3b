// pi's extension. pi awaits handlers, blocks a tool if one throws, and acts on what they return,
// so they do none of that. The one wait is at pi's exit, and it is bounded.
import { Bridge, writeToStderr, withTimeout } from "./bridge.ts";
import { toolSpanVariable, TraceparentPropagator } from "./traceparent_propagator.ts";
import { agentEventTypes, EventForwarder } from "./event_forwarder.ts";
import { selectEntryFields } from "./fields.ts";
import { markSubAgentRecorded, offerRuns } from "./handoff.ts";
import type { Context, Entry, Pi, PiEvent } from "./pi.ts";
import { parseTraceparent, type SpanRef } from "./trace.ts";

/** agentotel writes its own path here when it installs this file. */
const program = "@AGENTOTEL@";
const exitTimeoutMs = 250;
const replyTimeoutMs = 1000;

/** Before each of these, the session's new entries are checked for usage. */
const entryCheckEventTypes = new Set(["agent_start", "agent_end", "agent_settled"]);

/** The state that lasts as long as the pi process. */
interface Connection {
  bridge: Bridge;
  forwarder: EventForwarder;
  parent: SpanRef | undefined;
  /** Equals the id of parent if this process is a sub-agent. */
  toolSpanId: string | undefined;
  readerPid: string | undefined;
  /** Whether `agentotel run` waits for the bridge, so that pi need not. */
  hasRunParent: boolean;
  hasStartedRun: boolean;
}

/** pi runs the factory anew for each session, and may load two copies of this file. */
interface SharedState {
  traced: WeakSet<object>;
  propagator: TraceparentPropagator;
  /** Left by a session for the one that replaces it, which after /reload may be of a later version. Rename the symbol when Connection changes. */
  connection?: Connection | undefined;
}

function getSharedState(): SharedState {
  const globals = globalThis as Record<symbol, SharedState | undefined>;
  return (globals[Symbol.for("agentotel.v2")] ??= { traced: new WeakSet(), propagator: new TraceparentPropagator() });
}

function createConnection(notify: (text: string) => void): Connection {
  const { env } = process;
  const bridge = new Bridge(env.AGENTOTEL_BIN || program, env, notify);
  const connection = {
    bridge, forwarder: new EventForwarder(bridge), parent: parseTraceparent(env.TRACEPARENT, env.TRACESTATE),
    toolSpanId: env[toolSpanVariable], readerPid: env.AGENTOTEL_READER, hasRunParent: Boolean(env.AGENTOTEL_RUN_DIR), hasStartedRun: false,
  };
  // It starts with the first thing to record, unless a report may be due even without one.
  if (connection.hasRunParent || env.AGENTOTEL_REPORT) bridge.start();
  // The reader reads this process's stdout, not that of its children.
  delete env.AGENTOTEL_READER;
  return connection;
}

function notifyUser(ctx: Context, text: string, level: "info" | "warning"): void {
  try {
    if (ctx.hasUI) {
      ctx.ui.notify(`agentotel: ${text}`, level);
      return;
    }
  } catch {
    // The session has been replaced.
  }
  writeToStderr(text);
}

class Session {
  private readonly connection: Connection;
  private readonly manager: Context["sessionManager"];
  private readonly calls: { id: string | undefined; span: SpanRef }[] = [];
  private sentEntryCount: number;

  constructor(ctx: Context) {
    const notify = (text: string) => notifyUser(ctx, text, "warning");
    this.manager = ctx.sessionManager;
    this.sentEntryCount = this.manager.getEntries().length;
    this.connection = getSharedState().connection ?? createConnection(notify);
    this.connection.bridge.notify = notify;
    getSharedState().connection = undefined;
    getSharedState().traced.add(this.manager);
    const id = this.manager.getSessionId();
    this.connection.bridge.send(() => ({ type: "session", id }));
  }

  record(event: PiEvent): void {
    const { connection } = this;
    const { forwarder } = connection;
    connection.bridge.start();
    if (event.type === "agent_start" && !connection.hasStartedRun) {
      connection.hasStartedRun = true;
      offerRuns(connection.bridge, forwarder.seed, this.manager.getSessionId(), connection.readerPid);
      if (connection.parent && connection.parent.id === connection.toolSpanId) markSubAgentRecorded(connection.bridge, connection.parent.id);
    }
    if (event.type === "session_compact") event = { ...event, compactionEntry: this.sendNewEntries(true) ?? event.compactionEntry };
    else if (entryCheckEventTypes.has(event.type)) this.sendNewEntries();
    // Every pi that times its requests has agent_settled.
    forwarder.hasSettledEvents ||= event.type === "agent_settled" || event.message?.durationMs !== undefined;

    const span = forwarder.record(event, connection.parent);
    if (span) this.calls.push({ id: event.toolCallId, span });
    if (event.type === "tool_execution_end") this.endCall(event.toolCallId);
    if (event.type === "agent_end") this.endAllCalls();
    if (event.type === "agent_settled") forwarder.run = undefined;
  }

  /** Without agent_settled, only a new prompt tells a new run from a retry. */
  handlePrompt(): void {
    if (!this.connection.forwarder.hasSettledEvents) this.connection.forwarder.run = undefined;
  }

  handleToolCall(event: PiEvent): void {
    const call = this.calls.findLast(({ id }) => id === event.toolCallId);
    if (call && this.connection.bridge.errorMessage === undefined) getSharedState().propagator.trackCall(call.span, event.input ?? {});
  }

  async getStatus(): Promise<string> {
    const { bridge } = this.connection;
    bridge.start();
    const reply = await withTimeout(replyTimeoutMs, bridge.sendRequest({ type: "status" }));
    return reply?.text ?? bridge.errorMessage ?? "agentotel is not responding";
  }

  close(reason = "quit"): Promise<void> | undefined {
    const { bridge, forwarder, hasRunParent } = this.connection;
    getSharedState().traced.delete(this.manager);
    this.endAllCalls();
    this.sendNewEntries();
    forwarder.run = undefined;
    bridge.notify = writeToStderr;
    if (reason !== "quit") {
      getSharedState().connection?.bridge.end();
      getSharedState().connection = this.connection;
      return undefined;
    }
    if (!bridge.started) return undefined;
    if (!hasRunParent || bridge.hasPendingOutput()) return bridge.close(exitTimeoutMs);
    bridge.end();
    return undefined;
  }

  /** A model may give two calls one id. */
  private endCall(id: string | undefined): void {
    const oldest = this.calls.find((call) => call.id === id);
    if (!oldest) return;
    this.calls.splice(this.calls.indexOf(oldest), 1);
    getSharedState().propagator.untrackCall(oldest.span);
  }

  private endAllCalls(): void {
    for (const { span } of this.calls.splice(0)) getSharedState().propagator.untrackCall(span);
  }

  /**
   * Cache warming, branch summaries and other extensions' compactions reach an extension only as session entries.
   * With skipCompaction, the newest compaction is returned instead of sent: it has an event of its own.
   */
  sendNewEntries(skipCompaction = false): Entry | undefined {
    const entries = this.manager.getEntries().slice(this.sentEntryCount);
    this.sentEntryCount += entries.length;
    const skipped = skipCompaction ? entries.findLast(({ type }) => type === "compaction") : undefined;
    for (const entry of entries) {
      if (entry === skipped || (!entry.usage && entry.type !== "compaction")) continue;
      this.connection.bridge.start();
      this.connection.bridge.send(() => ({ ...selectEntryFields(entry), at: Date.parse(entry.timestamp ?? "") }));
      this.connection.bridge.flush();
    }
    return skipped;
  }
}

export default function agentotel(pi: Pi): void {
  let session: Session | undefined;
  const on = (type: string, handle: (event: PiEvent, ctx: Context) => unknown) =>
    pi.on(type, (event, ctx) => {
      try {
        handle(event, ctx);
      } catch {
        // An error in telemetry must not reach the agent.
      }
      return undefined;
    });

  on("session_start", (_, ctx) => {
    if (getSharedState().traced.has(ctx.sessionManager)) return;
    session = new Session(ctx);
    // Not in the factory, where a second copy would make pi rename both.
    pi.registerCommand("otel", {
      description: "Show the open run, the last run's trace and what has been delivered",
      handler: async (_, ctx) => notifyUser(ctx, (await session?.getStatus()) ?? "not tracing", "info"),
    });
  });
  // Only a reply's first chunk is needed, and pi would await a handler for each of its thousands.
  let awaitsChunk = false;
  const awaitChunk = () => {
    const unsubscribe = on("message_update", (event) => {
      unsubscribe?.();
      awaitsChunk = !unsubscribe;
      session?.record(event);
    });
    awaitsChunk = true;
  };
  const record = (event: PiEvent) => {
    session?.record(event);
    if (event.type === "message_start" && !awaitsChunk) awaitChunk();
  };
  for (const type of agentEventTypes) if (type !== "message_update") on(type, record);
  on("before_agent_start", () => session?.handlePrompt());
  on("session_tree", () => session?.sendNewEntries());
  on("tool_call", (event) => session?.handleToolCall(event));
  pi.on("session_shutdown", (event) => {
    try {
      return session?.close(event.reason);
    } catch {
      return undefined;
    }
  });
}
