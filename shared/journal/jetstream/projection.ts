import { messageOf } from '../../support/errors.ts';
import { stableId } from '../../support/hash.ts';
import { Database, isMachineFault } from '../sqlite/database.ts';
import { pruneAtOnce } from '../sqlite/pruning.ts';
import { Stores } from '../sqlite/stores.ts';
import { decodeFrame } from './frames.ts';
import { Roster, ROSTER_TABLES } from './roster.ts';
import { unpack, type Batch, type Result, type Step } from './steps.ts';

export interface Message {
  seq: number;
  /** When the server stored it. */
  time: number;
  data: Uint8Array;
}

interface Progress {
  /** The last message applied. */
  position: number;
  /** The latest time of any message, which does not go back when another server takes over. */
  clock: number;
  term: number;
  bytesSinceCheckpoint: number;
  digestKey?: string;
  pruned?: { by: string; at: number };
}

/** About what the server stores beside each message. */
const MESSAGE_BYTES = 150;
const DONE: Result = {};
const REFUSED: Result = { refused: true };

/**
 * One replica's copy of what the stream adds up to, in a database that ends with the process. Only messages go into
 * it, never a local clock or random value, so every replica accepts and refuses the same steps and gives the same ids.
 */
export class Projection {
  readonly stores: Stores;
  readonly roster: Roster;
  progress: Progress = { position: 0, clock: 0, term: 0, bytesSinceCheckpoint: 0 };
  readonly #db = Database.open('', 0);

  constructor() {
    for (const table of [...ROSTER_TABLES, 'progress (json TEXT NOT NULL)']) this.#db.run(`CREATE TABLE ${table}`);
    this.roster = new Roster(this.#db);
    this.stores = new Stores(this.#db, this.roster);
  }

  /** Applies the next messages of the stream: all of them, or none. */
  apply(messages: Message[]): void {
    const before = { ...this.progress };
    try {
      this.stores.transaction(false, () => {
        for (const message of messages) this.#applyMessage(message);
      });
    } catch (error) {
      this.progress = before;
      throw error;
    }
  }

  digestOfState(space: string, key: string): string {
    return stableId(this.stores.stateText(space, key) ?? '');
  }

  touchEveryFunction(): void {
    for (const name of this.stores.backlogs.keys()) this.stores.touched.add(name);
  }

  /** Writes a copy to a new file, and returns its position. */
  save(file: string): number {
    this.#db.run('INSERT OR REPLACE INTO progress (rowid, json) VALUES (1, ?)', JSON.stringify(this.progress));
    this.#db.run('VACUUM INTO ?', file);
    return this.progress.position;
  }

  restore(file: string): void {
    const db = this.#db;
    // Opening it brings an older format up to date, and refuses a newer one.
    Database.open(file, 0).close();
    db.run('ATTACH ? AS saved', file);
    try {
      // The counters go last, since filling the other tables moves them.
      const names = "SELECT name FROM main.sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'";
      db.transaction(false, () => {
        for (const [table] of db.rows<[string]>(names)) {
          db.run(`DELETE FROM main.${table}`);
          db.run(`INSERT INTO main.${table} SELECT * FROM saved.${table}`);
        }
      });
    } finally {
      db.run('DETACH saved');
    }
    for (const [json] of db.rows<[string]>('SELECT json FROM progress')) this.progress = JSON.parse(json) as Progress;
    this.stores.recount();
  }

  close(): void {
    this.#db.close();
  }

  #applyMessage({ seq, time, data }: Message): void {
    const { progress, roster } = this;
    progress.position = seq;
    progress.clock = Math.max(progress.clock, time);
    progress.bytesSinceCheckpoint += data.length + MESSAGE_BYTES;
    const frame = decodeFrame(data);
    if (!frame) return;
    if (roster.heardFrom(frame.replica, progress.clock)) this.touchEveryFunction();
    const text = roster.assemble(frame)?.toString();
    if (text === undefined) return;
    const { now, steps } = JSON.parse(text) as Batch;
    roster.noteResults(
      frame,
      steps.map((step) => this.#attempt(step, frame.replica, now)),
    );
  }

  /** A faulty step fails alone and everywhere, where it would otherwise stop every replica for good. */
  #attempt(step: Step, replica: string, now: number): Result {
    let result = DONE;
    try {
      this.stores.transaction(false, () => {
        result = this.#applyStep(step, replica, now);
      });
      return result;
    } catch (error) {
      if (isMachineFault(error)) throw error;
      return { error: messageOf(error) };
    }
  }

  #applyStep(step: Step, replica: string, now: number): Result {
    const { progress, roster, stores } = this;
    switch (step.type) {
      case 'join':
        progress.digestKey ??= step.digestKey;
        return DONE;
      case 'leave':
        roster.dismiss(replica);
        this.touchEveryFunction();
        return DONE;
      case 'commit':
        return this.#commit(step, now);
      case 'claim': {
        const token = progress.position;
        const most = Math.min(step.most, roster.room(step.function, replica, step.concurrency));
        return { granted: { token, heads: roster.grant(step.function, { replica, token }, most, now) } };
      }
      case 'swap':
        if (this.digestOfState(step.change.space, step.change.key) !== step.expected) return REFUSED;
        stores.apply({ state: [step.change] }, now);
        return DONE;
      case 'term':
        if (step.after !== progress.term) return REFUSED;
        progress.term += 1;
        return DONE;
      case 'prune':
        pruneAtOnce(this.#db, step.retention, step.now);
        roster.forgetTheLongGone(progress.clock);
        progress.pruned = { by: replica, at: progress.clock };
        return DONE;
      case 'checkpoint':
        if (progress.bytesSinceCheckpoint < step.bytes) return REFUSED;
        progress.bytesSinceCheckpoint = 0;
        return DONE;
    }
  }

  #commit({ commit, term, token }: Extract<Step, { type: 'commit' }>, now: number): Result {
    const { roster, stores } = this;
    const { settle, removeDeadLetter } = commit;
    if (term !== undefined && term !== this.progress.term) return REFUSED;
    if (settle && !roster.holds(settle.claim.mail[0].seq, token)) return REFUSED;
    // Another replica has dealt with it, and its event may be gone.
    if (removeDeadLetter !== undefined && !stores.history.deadLetter(removeDeadLetter)) return REFUSED;
    stores.apply(unpack(commit, stores.objects), now);
    if (!settle) return DONE;
    stores.settle(settle, now);
    roster.release(settle.claim.mail[0].seq);
    return DONE;
  }
}
