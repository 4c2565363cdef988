import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Deadline } from '../../support/deadline.ts';
import { messageOf } from '../../support/errors.ts';
import { JournalWriteError } from '../journal.ts';
import type { NatsAddress } from './address.ts';
import { Link } from './link.ts';
import { Projection } from './projection.ts';
import { CLAIM_MS } from './roster.ts';
import type { Result, Step } from './steps.ts';

/** A replica lets go of its claims this long before the others may take them, which allows for the servers' clocks. */
const MARGIN_MS = 3000;
const LOOK_EVERY_MS = 500;

/** This process as one of the replicas: whether it can write, and whether its claims still hold. */
export class Member {
  readonly projection = new Projection();
  readonly link: Link;
  readonly joined: Promise<void>;
  readonly broken = new AbortController();
  readonly troubleListeners: ((message: string) => void)[] = [];
  readonly progressListeners = new Set<() => void>();
  readonly #waiters = new Set<(error: Error) => void>();
  readonly #deadline = new Deadline(() => this.#lapse());
  readonly #timer = setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
  #tenure = new AbortController();
  #lapses = 0;
  #hasJoined = false;
  #trouble: string | undefined;
  #closed = false;

  constructor(address: NatsAddress, names: string[]) {
    this.link = new Link(address, this.projection, {
      onProgress: () => this.#onProgress(),
      onReturn: (sentAt) => {
        this.#deadline.renew(sentAt, CLAIM_MS - MARGIN_MS);
        this.#look();
      },
    });
    this.joined = this.link.outbox.add({ type: 'join', digestKey: randomBytes(32).toString('base64') }).then(() => {
      this.#hasJoined = true;
    });
    this.link.run(names).catch((error: unknown) => {
      if (this.#closed) return;
      this.broken.abort(error);
      return this.#end(messageOf(error));
    });
  }

  get canWrite(): boolean {
    return this.#hasJoined && this.#trouble === undefined;
  }

  /** Aborts when the claims that this replica has now are lost. */
  tenure(): AbortSignal {
    if (!this.#deadline.holds) return AbortSignal.abort(new Error('the claim has expired'));
    setMaxListeners(0, this.#tenure.signal);
    return this.#tenure.signal;
  }

  readonly checkJoined = (): void => {
    if (!this.#hasJoined) throw new JournalWriteError(this.#trouble ?? 'this replica is still reading the journal');
  };

  /** Sends a step, or throws if there is no point in trying. The result may take for ever: see `patiently`. */
  send(step: Step): Promise<Result> {
    this.checkJoined();
    if (this.#trouble !== undefined) throw new JournalWriteError(this.#trouble);
    try {
      return this.link.outbox.add(step);
    } catch (error) {
      throw new JournalWriteError(`cannot write to the journal: ${messageOf(error)}`);
    }
  }

  /** Waits for a step's result, but rejects once there is trouble. The step stays on its way. */
  async patiently(sent: Promise<Result>): Promise<Result> {
    if (this.#trouble !== undefined) throw new JournalWriteError(this.#trouble);
    const { promise, resolve, reject } = Promise.withResolvers<Result>();
    this.#waiters.add(reject);
    void sent.then(resolve);
    const result = await promise.finally(() => this.#waiters.delete(reject));
    if (result.error !== undefined) throw new JournalWriteError(`cannot write to the journal: ${result.error}`);
    return result;
  }

  async ask(step: Step): Promise<Result> {
    return this.patiently(this.send(step));
  }

  /** Hands back the claims, so that nobody has to wait for them to expire. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#lapse();
    await this.ask({ type: 'leave' }).catch(() => undefined);
    await this.#end('the journal is closed');
    this.projection.close();
  }

  async #end(reason: string): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    this.#deadline.cancel();
    this.#lapse();
    this.#refuseWaiters(reason);
    await this.link.close();
  }

  #onProgress(): void {
    const { lapses } = this.projection.roster.standing(this.link.id);
    if (lapses !== this.#lapses) this.#lapse();
    this.#lapses = lapses;
    for (const listener of this.progressListeners) listener();
    this.projection.stores.announce();
  }

  #lapse(): void {
    const ended = this.#tenure;
    this.#tenure = new AbortController();
    ended.abort(new Error('the claim has expired'));
  }

  #look(): void {
    const trouble = this.link.trouble();
    if (this.#closed || (trouble === undefined) === (this.#trouble === undefined)) return;
    if (trouble === undefined) {
      this.#trouble = undefined;
      this.projection.touchEveryFunction();
      this.projection.stores.announce();
      return;
    }
    this.#refuseWaiters(trouble);
    for (const listener of this.troubleListeners) listener(trouble);
  }

  #refuseWaiters(trouble: string): void {
    this.#trouble = trouble;
    for (const reject of this.#waiters) reject(new JournalWriteError(trouble));
  }
}
