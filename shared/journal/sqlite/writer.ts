import { messageOf } from '../../support/errors.ts';
import {
  JournalWriteError,
  type Backlog,
  type Commit,
  type Posting,
  type Settlement,
  type StateChange,
} from '../journal.ts';
import { mayBeOutOfSpace, type Database } from './database.ts';
import type { History } from './history.ts';
import type { Mailboxes } from './mailboxes.ts';
import type { ObjectStore } from './objects.ts';

export interface Stores {
  db: Database;
  objects: ObjectStore;
  mailboxes: Mailboxes;
  history: History;
}

interface Batch extends PromiseWithResolvers<void> {
  commits: Commit[];
}

/** A bare completion that a power cut takes away only makes its run repeat, which delivery allows. */
const mustBeSynced = ({ settle, post = [], state = [] }: Commit): boolean =>
  !settle || state.length > 0 || post.some(({ event }) => typeof event !== 'number');

/** Writes all the commits of one turn of the event loop in one transaction. */
export class Writer {
  readonly backlogs = new Map<string, Backlog>();
  readonly listeners: ((functionName: string) => void)[] = [];
  readonly #stores: Stores;
  readonly #location: string;
  readonly #touched = new Set<string>();
  #batch: Batch | undefined;

  constructor(stores: Stores, location: string) {
    this.#stores = stores;
    this.#location = location;
    this.#recount();
  }

  append(commit: Commit): Promise<void> {
    if (!this.#batch) {
      this.#batch = { ...Promise.withResolvers(), commits: [] };
      setImmediate(() => {
        this.flush();
      });
    }
    this.#batch.commits.push(commit);
    return this.#batch.promise;
  }

  flush(): void {
    const batch = this.#batch;
    if (!batch) return;
    this.#batch = undefined;
    try {
      this.#write(batch.commits);
    } catch (error) {
      const hint = mayBeOutOfSpace(error) ? '; the disk is probably full' : '';
      batch.reject(new JournalWriteError(`cannot write to the journal ${this.#location}: ${messageOf(error)}${hint}`));
      return;
    }
    for (const { settle } of batch.commits) if (settle) this.#stores.mailboxes.release(settle.claim);
    batch.resolve();
    for (const functionName of this.#touched) for (const listener of this.listeners) listener(functionName);
  }

  #write(commits: Commit[]): void {
    const before = [...this.backlogs].map(([name, backlog]) => [name, { ...backlog }] as const);
    const now = Date.now();
    this.#touched.clear();
    try {
      this.#stores.db.transaction(commits.some(mustBeSynced), () => {
        // Settlements go last: mail posted meanwhile must still find the claimed head, and not be given its seq.
        for (const commit of commits) this.#apply(commit, now);
        for (const { settle } of commits) if (settle) this.#settle(settle, now);
      });
    } catch (error) {
      this.backlogs.clear();
      for (const [name, backlog] of before) this.backlogs.set(name, backlog);
      throw error;
    } finally {
      this.#stores.objects.endTransaction();
    }
  }

  #apply({ post = [], sightings = [], state = [], removeDeadLetter, wake = [] }: Commit, now: number): void {
    for (const target of wake) {
      this.#stores.mailboxes.wake(target, now);
      this.#touched.add(target.function);
    }
    for (const posting of post) this.#post(posting, now);
    for (const change of sightings) this.#stores.objects.change(change);
    for (const change of state) this.#setState(change);
    const owner = removeDeadLetter === undefined ? undefined : this.#stores.history.removeDeadLetter(removeDeadLetter);
    if (owner !== undefined) this.#backlog(owner).deadLetters -= 1;
  }

  #post({ event, deliveries }: Posting, now: number): void {
    const { mailboxes, objects } = this.#stores;
    const fresh = deliveries.filter((delivery) => mailboxes.admit(delivery, now));
    if (fresh.length === 0) return;
    const ref = typeof event === 'number' ? event : objects.addEvent(event);
    for (const delivery of fresh) {
      mailboxes.post(delivery, ref, now);
      this.#backlog(delivery.to.function).waiting += 1;
    }
  }

  #settle(settlement: Settlement, now: number): void {
    const { mailboxes, history } = this.#stores;
    const backlog = this.#backlog(settlement.claim.address.function);
    mailboxes.settle(settlement, now);
    backlog.waiting -= settlement.remove.length;
    if (settlement.run) history.addRun(settlement.run);
    if (!settlement.deadLetter) return;
    history.addDeadLetter(settlement.deadLetter);
    backlog.deadLetters += 1;
  }

  #setState({ space, key, value, expiresAt }: StateChange): void {
    const { db } = this.#stores;
    if (value === undefined) db.run('DELETE FROM state WHERE space = ? AND key = ?', space, key);
    else
      db.run('INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?)', space, key, JSON.stringify(value), expiresAt ?? null);
  }

  #backlog(functionName: string): Backlog {
    this.#touched.add(functionName);
    let backlog = this.backlogs.get(functionName);
    if (!backlog) this.backlogs.set(functionName, (backlog = { waiting: 0, deadLetters: 0 }));
    return backlog;
  }

  #recount(): void {
    for (const [name, count] of this.#stores.mailboxes.counts()) this.#backlog(name).waiting = count;
    for (const [name, count] of this.#stores.history.deadLetterCounts()) this.#backlog(name).deadLetters = count;
  }
}
