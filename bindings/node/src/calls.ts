/**
 * The calls in progress on this thread, which share one channel.
 *
 * Invariant: the library keeps the event loop alive only while a call is in progress.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { callNative, createError, type ErrorReport } from "./errors.ts";
import type { JobEvent } from "./job.ts";
import { addon, type Session } from "./native.ts";
import type { Progress } from "./types.ts";

export interface CallOptions {
  /** Abandons the call, which may have taken effect, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export type Logger = Pick<Console, "warn" | "error">;

type CallEvent =
  | [callId: number, kind: "result", output: unknown]
  | [callId: number, kind: "error", report: ErrorReport]
  | [callId: number, kind: "warning", text: string]
  | [callId: number, kind: "progress", report: Progress]
  | [callId: number, kind: "job", job: JobEvent]
  | [callId: number, kind: "cancellation", jobId: number];

/** Receives the events that precede a call's result. */
export interface CallListener {
  logger: Logger;
  onProgress?(report: Progress): void;
  onJob?(event: JobEvent): void;
  onCancellation?(jobId: number): void;
}

interface Call extends PromiseWithResolvers<unknown> {
  listener: CallListener;
}

const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

export const channel = new addon.Channel(dispatchEvents);
/** Set for each handler, so that its calls continue the trace of the job's message. */
export const currentTraceparent = new AsyncLocalStorage<string>();
const calls = new Map<number, Call>();
const keepAliveTimer = setInterval(() => {}, MAX_TIMER_DELAY_MS).unref();

export function startCall<Output>(
  session: Session,
  method: string,
  input: object,
  listener: CallListener,
): { callId: number; result: Promise<Output> } {
  const inputJson = JSON.stringify(input);
  const traceparent = currentTraceparent.getStore();
  const callId = callNative(() => channel.startCall(session, method, inputJson, traceparent));
  const { promise, resolve, reject } = Promise.withResolvers<unknown>();
  if (calls.size === 0) keepAliveTimer.ref();
  calls.set(callId, { promise, resolve, reject, listener });
  return { callId, result: promise as Promise<Output> };
}

/** Cancels the call, and rejects its result with `reason`. Does nothing if it has ended. */
export function abandonCall(callId: number, reason: unknown): void {
  channel.cancelCall(callId);
  removeCall(callId)?.reject(reason);
}

function removeCall(callId: number): Call | undefined {
  const call = calls.get(callId);
  calls.delete(callId);
  if (calls.size === 0) keepAliveTimer.unref();
  return call;
}

function dispatchEvents(): void {
  for (const chunk of channel.takeEvents()) {
    for (const event of JSON.parse(chunk) as CallEvent[]) {
      try {
        dispatchEvent(event);
      } catch (error) {
        abandonCall(event[0], error);
      }
    }
  }
}

function dispatchEvent([callId, kind, payload]: CallEvent): void {
  const listener = calls.get(callId)?.listener;
  switch (kind) {
    case "result":
      removeCall(callId)?.resolve(payload);
      break;
    case "error":
      removeCall(callId)?.reject(createError(payload));
      break;
    case "warning":
      listener?.logger.warn(`agent-bridge: ${payload}`);
      break;
    case "progress":
      listener?.onProgress?.(payload);
      break;
    case "job":
      listener?.onJob?.(payload);
      break;
    case "cancellation":
      listener?.onCancellation?.(payload);
      break;
  }
}
