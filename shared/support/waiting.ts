import { setTimeout as delay } from 'node:timers/promises';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Waits, but returns quietly as soon as the signal aborts. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  try {
    for (let rest = Math.max(0, ms); ; rest -= LONGEST_TIMER_MS) {
      await delay(Math.min(rest, LONGEST_TIMER_MS), undefined, { signal });
      if (rest <= LONGEST_TIMER_MS) return;
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

/** The wait after the nth failure in a row: doubling, and spread upwards by a quarter so that callers part ways. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  const doubled = firstMs * 2 ** Math.min(failures - 1, 40);
  return Math.round(Math.min(doubled * (1 + Math.random() / 4), maxMs * (1 - Math.random() / 8)));
}

/** Reads a Retry-After header, which holds seconds or a date. */
export function retryAfterMs(header: string | null | undefined): number | undefined {
  if (!header) return undefined;
  const ms = /^\d+$/.test(header.trim()) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined;
}
