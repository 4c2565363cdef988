import { messageOf } from '../../support/errors.ts';
import { JournalWriteError, type Commit } from '../journal.ts';
import type { LocalClaims } from './claims.ts';
import { mayBeOutOfSpace } from './database.ts';
import type { Stores } from './stores.ts';

interface Batch extends PromiseWithResolvers<void> {
  commits: Commit[];
}

/** A bare completion that a power cut takes away only makes its run repeat, which delivery allows. */
const mustBeSynced = ({ settle, post = [], state = [] }: Commit): boolean =>
  !settle || state.length > 0 || post.some(({ event }) => typeof event !== 'number');

/** Writes all the commits of one turn of the event loop in one transaction. */
export class Writer {
  readonly #stores: Stores;
  readonly #claims: LocalClaims;
  readonly #location: string;
  #batch: Batch | undefined;

  constructor(stores: Stores, claims: LocalClaims, location: string) {
    this.#stores = stores;
    this.#claims = claims;
    this.#location = location;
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
    for (const { settle } of batch.commits) if (settle) this.#claims.release(settle.claim);
    batch.resolve();
    this.#stores.announce();
  }

  #write(commits: Commit[]): void {
    const stores = this.#stores;
    const now = Date.now();
    stores.transaction(commits.some(mustBeSynced), () => {
      // Settlements go last: mail posted meanwhile must still find the claimed head, and not be given its seq.
      for (const commit of commits) stores.apply(commit, now);
      for (const { settle } of commits) if (settle) stores.settle(settle, now);
    });
  }
}
