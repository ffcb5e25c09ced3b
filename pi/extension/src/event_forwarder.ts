// Forwards one agent's events to the bridge, with their times and ids.
import { hash, randomBytes } from "node:crypto";
import type { Bridge } from "./bridge.ts";
import { selectFields } from "./fields.ts";
import type { PiEvent } from "./pi.ts";
import { Clock, startTrace, type SpanRef } from "./trace.ts";

/**
 * turn_end is left out: pi 1.x rebuilds the whole context twice for each handler of it.
 * The Go side ends a turn at its last event.
 */
export const agentEventTypes = [
  "agent_start", "agent_end", "agent_settled", "turn_start", "message_start", "message_update", "message_end",
  "tool_execution_start", "tool_execution_end", "session_before_compact", "session_compact", "session_compact_failed",
];

/** After these the process may exit at once. */
const flushEventTypes = new Set(["agent_end", "agent_settled", "lesson_run_end"]);

/** Responses that are closer together than this, as no real model's are, share a write: each one wakes two processes. */
const minResponseFlushIntervalMs = 100;

export class EventForwarder {
  /** A run's ids are derived from this and a count of attempts, so that a reader of pi's stdout derives the same ids (Go package handoff). */
  readonly seed = randomBytes(16).toString("hex");
  /** The open run's span. Clearing it makes the next agent_start a new run, not a further attempt. */
  run: SpanRef | undefined;
  /** Whether the agent is known to end each run with agent_settled. */
  hasSettledEvents = false;

  private readonly bridge: Bridge;
  private readonly stream: number | undefined;
  private clock = new Clock();
  private startCount = 0;
  /** The time and response id of the last request, and how often each call id has occurred since. */
  private requestId = "";
  private readonly callCounts = new Map<string, number>();
  private streaming = false;
  private responseFlushTime = -Infinity;

  /** stream tells agents that share a bridge apart. */
  constructor(bridge: Bridge, stream?: number) {
    this.bridge = bridge;
    this.stream = stream;
  }

  /** Returns the span of a tool call that event starts. A run that it starts goes under parent. */
  record(event: PiEvent, parent?: SpanRef): SpanRef | undefined {
    let ids: object | undefined;
    let call: SpanRef | undefined;
    switch (event.type) {
      case "message_update": // only the first is needed, for the time to the first chunk
        if (this.streaming) return undefined;
        this.streaming = true;
        break;
      case "message_start":
        if (event.message?.role !== "assistant") return undefined;
        this.streaming = false;
        break;
      case "message_end":
        if (event.message?.role === "assistant") {
          this.requestId = `${event.message.timestamp ?? this.clock.now()} ${event.message.responseId ?? ""}`;
          this.callCounts.clear();
        }
        break;
      case "agent_start":
        ids = this.startAttempt(parent);
        break;
      case "agent_end":
        ids = { settles: this.hasSettledEvents };
        break;
      case "tool_execution_start": {
        const id = this.getToolSpanId(event.toolCallId ?? "");
        call = this.run && { trace: this.run.trace, id };
        ids = { spanId: id };
        break;
      }
      case "session_before_compact":
        if (!this.run) this.clock = new Clock();
    }
    this.send(event, ids);
    // A command can kill the agent that runs it.
    if (flushEventTypes.has(event.type) || (call && event.toolName === "bash") || this.isUsageDue(event)) this.bridge.flush();
    return call;
  }

  /** Usage does not wait in a batch: after a kill, there may be no session file to import it from. */
  private isUsageDue({ type, message, result, toolName }: PiEvent): boolean {
    if (type === "tool_execution_end") return Boolean(result?.usage) || toolName === "subagent";
    if (type !== "message_end" || message?.role !== "assistant") return type === "session_compact";
    const now = performance.now();
    if (now - this.responseFlushTime < minResponseFlushIntervalMs) return false;
    this.responseFlushTime = now;
    return true;
  }

  /** Separate from record, which may get every chunk of a reply, since its closure costs an allocation on entry. */
  private send(event: PiEvent, ids: object | undefined): void {
    const stamp = { at: this.clock.now(), stream: this.stream };
    this.bridge.send((config) => Object.assign(selectFields(event, config), ids, stamp));
  }

  private startAttempt(parent: SpanRef | undefined): object | undefined {
    const digest = hash("sha256", `${this.seed} run ${++this.startCount}`);
    if (this.run) return undefined;
    this.clock = new Clock();
    this.run = { trace: startTrace(this.bridge, parent, digest.slice(0, 32)), id: digest.slice(32, 48) };
    return { traceId: this.run.trace.id, spanId: this.run.id };
  }

  /** Has the formula of newToolKey in the Go package pi, so that a stream and a session file give the call the same id. */
  private getToolSpanId(callId: string): string {
    const count = (this.callCounts.get(callId) ?? 0) + 1;
    this.callCounts.set(callId, count);
    return hash("sha256", `pi tool ${this.requestId} ${count} ${callId}`).slice(16, 32);
  }
}
