import type { Envelope } from '../events/envelope.ts';
import { hopsOf } from '../events/lineage.ts';
import { isResourceEvent } from '../events/resource-event.ts';
import type { Invocation } from '../function/invocation.ts';
import type { Address } from '../journal/records.ts';

/** Low, because a loop that emits two events a run doubles with each hop. */
const MOST_HOPS = 16;
const MOST_SELF_CAUSED_RUNS = 25;
/** A loop's next turn comes soon after its last, so only recent effects are remembered. */
const REMEMBERED = 20_000;

function remember(recent: Map<string, number>, key: string, count: number): void {
  recent.delete(key);
  recent.set(key, count);
  if (recent.size <= 2 * REMEMBERED) return;
  for (const old of [...recent.keys()].slice(0, REMEMBERED)) recent.delete(old);
}

const versionOf = (uid: string | undefined, version: string | undefined): string => `${uid ?? ''}@${version ?? ''}`;
const boxOf = (address: Address): string => `${address.function} ${address.key}`;

function effectOf(event: Envelope): string {
  if (!isResourceEvent(event)) return event.id;
  const { uid, resourceVersion } = event.data.object.metadata;
  return versionOf(uid, resourceVersion);
}

/** Notices functions that keep setting themselves, or each other, off. */
export class Loops {
  /** For each version that a run wrote and each event that it emitted: how many writing runs in a row led to it. */
  readonly #effects = new Map<string, number>();
  /** The same for a mailbox's latest run. It counts every run of a loop that makes several writes a turn. */
  readonly #streaks = new Map<string, number>();
  readonly #watched: Set<string>;

  constructor(functionNames: string[]) {
    this.#watched = new Set(functionNames);
  }

  /** Why this event must not run, if it is a turn of a loop. */
  objection(address: Address, event: Envelope): string | undefined {
    if (!this.#watched.has(address.function)) return undefined;
    if (hopsOf(event) > MOST_HOPS)
      return `stopped a loop: this event is ${hopsOf(event)} emitted events away from its first cause`;
    const streak = this.#streakBefore(address, effectOf(event));
    if (streak < MOST_SELF_CAUSED_RUNS) return undefined;
    return `stopped a loop: ${streak} runs in a row were set off by the service's own writes, and each wrote again`;
  }

  /** Call this before a run, whose handler may change the event, and hand the run's invocation to the result. */
  begin(address: Address, event: Envelope): (invocation: Invocation) => void {
    if (!this.#watched.has(address.function)) return () => undefined;
    const cause = effectOf(event);
    return ({ writes, emitted }) => {
      const written = writes.filter(({ dryRun }) => !dryRun);
      const streak = this.#streakBefore(address, cause) + Number(written.length > 0);
      if (streak === 0) {
        this.#streaks.delete(boxOf(address));
        return;
      }
      remember(this.#streaks, boxOf(address), streak);
      for (const { target, resourceVersion } of written)
        remember(this.#effects, versionOf(target.uid, resourceVersion), streak);
      for (const { id } of emitted) remember(this.#effects, id, streak);
    };
  }

  #streakBefore(address: Address, cause: string): number {
    const own = this.#effects.get(cause);
    return own === undefined ? 0 : Math.max(own, this.#streaks.get(boxOf(address)) ?? 0);
  }
}
