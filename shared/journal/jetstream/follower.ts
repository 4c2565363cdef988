import type { JsMsg } from '@nats-io/jetstream';
import { Bell } from '../../support/bell.ts';
import { RefusedError } from '../../support/errors.ts';
import { restoreCheckpoint } from './checkpoints.ts';
import type { Message, Projection } from './projection.ts';
import type { Stream } from './stream.ts';

/** A consumer lives on one server and dies with it. It is replaced once it has owed a message for this long. */
const STALL_MS = 2000;
const MOST_ON_THEIR_WAY = 100;
const ABANDONED_MS = 30_000;

const toMessage = ({ seq, info, data }: JsMsg): Message => ({ seq, time: Math.floor(info.timestampNanos / 1e6), data });

/** Applies the stream to the projection, in order and with no gap. */
export class Follower {
  /** When the projection last moved. */
  movedAt = 0;
  readonly #projection: Projection;
  readonly #onProgress: () => void;
  readonly #bell = new Bell();
  #owed = { seq: 0, since: 0 };

  constructor(projection: Projection, onProgress: () => void) {
    this.#projection = projection;
    this.#onProgress = onProgress;
  }

  /** Tells it that the stream has reached this message. */
  expect(seq: number): void {
    this.#owed = { seq, since: performance.now() };
    this.#bell.ring();
  }

  /** Follows with one consumer, until that stalls or the signal aborts. */
  async follow(stream: Stream, signal: AbortSignal): Promise<void> {
    await this.#bridgeGap(stream, signal);
    const start = { opt_start_seq: this.#position + 1, inactive_threshold: ABANDONED_MS };
    const consumer = await stream.js.consumers.get(stream.name, start);
    const arrived: Message[] = [];
    const callback = (message: JsMsg): void => {
      if (arrived.push(toMessage(message)) === 1) setImmediate(this.#bell.ring);
    };
    const consuming = await consumer.consume({ callback, max_messages: MOST_ON_THEIR_WAY });
    signal.addEventListener('abort', this.#bell.ring);
    try {
      await this.#applyArrivals(arrived, signal);
    } finally {
      signal.removeEventListener('abort', this.#bell.ring);
      consuming.stop();
      // The server drops it by itself if this does not get through.
      consumer.delete().catch(() => undefined);
    }
  }

  get #position(): number {
    return this.#projection.progress.position;
  }

  async #bridgeGap(stream: Stream, signal: AbortSignal): Promise<void> {
    const { first_seq: first, last_seq: last } = (await stream.info()).state;
    if (last < this.#position) throw new Error(`the stream ${stream.name} ends at ${last}, before what was read of it`);
    if (first <= this.#position + 1) return;
    await restoreCheckpoint(stream, this.#projection, { position: first - 1, signal });
    if (this.#position !== first - 1) throw new RefusedError(`The checkpoint of ${stream.name} is not where it says.`);
    this.#moved();
  }

  async #applyArrivals(arrived: Message[], signal: AbortSignal): Promise<void> {
    const startedAt = performance.now();
    while (!signal.aborted) {
      const fresh = arrived.splice(0).filter(({ seq }) => seq > this.#position);
      const gap = fresh.findIndex(({ seq }, index) => seq !== this.#position + 1 + index);
      if (fresh.length > 0 && gap !== 0) {
        this.#projection.apply(gap < 0 ? fresh : fresh.slice(0, gap));
        this.#moved();
      }
      if (gap >= 0) throw new Error(`record ${this.#position + 1} of the stream did not arrive`);
      const owed = this.#owed.seq > this.#position;
      const leftMs = Math.max(startedAt, this.movedAt, this.#owed.since) + STALL_MS - performance.now();
      if (owed && leftMs <= 0) return;
      await this.#bell.wait(owed ? Date.now() + leftMs : undefined);
    }
  }

  #moved(): void {
    this.movedAt = performance.now();
    this.#onProgress();
  }
}
