import { randomBytes } from 'node:crypto';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, RefusedError } from '../../support/errors.ts';
import { Turns } from '../../support/turns.ts';
import type { Journal } from '../journal.ts';
import { Database } from './database.ts';
import { History } from './history.ts';
import { Mailboxes } from './mailboxes.ts';
import { ObjectStore } from './objects.ts';
import { prune } from './pruning.ts';
import { Writer } from './writer.ts';

const KEY_BYTES = 32;

export const journalFile = (directory: string): string => join(directory, 'journal.db');

/** The key is a file of its own, so that a copy of the database alone allows no guessing at Secrets' values. */
function loadDigestKey(directory: string): Uint8Array {
  const file = join(directory, 'digest.key');
  const stored = existsSync(file) ? readFileSync(file) : undefined;
  if (stored?.length === KEY_BYTES) return stored;
  const key = randomBytes(KEY_BYTES);
  writeFileSync(file, key, { mode: 0o600, flush: true });
  return key;
}

/** SQLite answers at once, but a failure must still reach the caller as a rejection. */
const promised =
  <Inputs extends unknown[], Output>(read: (...inputs: Inputs) => Output) =>
  (...inputs: Inputs): Promise<Output> =>
    Promise.try(read, ...inputs);

function assemble(db: Database, location: string, digestKey: Uint8Array): Journal {
  const [objects, mailboxes, history] = [new ObjectStore(db), new Mailboxes(db), new History(db)];
  const writer = new Writer({ db, objects, mailboxes, history }, location);
  const entries = (sql: string, ...values: string[]) =>
    new Map(db.rows<[string, string]>(sql, ...values).map(([key, json]): [string, unknown] => [key, JSON.parse(json)]));
  const readState = (space: string, key: string): unknown =>
    entries('SELECT key, value FROM state WHERE space = ? AND key = ?', space, key).get(key);
  const updates = new Turns();
  return {
    digestKey,
    append: (commit) => writer.append(commit),
    readState: promised(readState),
    updateState: (space, key, change) =>
      updates.take(async () => {
        const value = change(readState(space, key));
        if (value !== undefined) await writer.append({ state: [{ space, key, value }] });
      }),
    listState: promised((space) => entries('SELECT key, value FROM state WHERE space = ?', space)),
    sightings: promised((watch, keys) => objects.sightings(watch, keys)),
    sightingsAfter: promised((watch, key) => objects.sightingsAfter(watch, key)),
    lastSeen: promised((watch, key) => objects.lastSeen(watch, key)),
    claim: promised((name, most, wantsAllMail) => mailboxes.claim(name, most, wantsAllMail)),
    nextDue: promised((name) => mailboxes.nextDue(name)),
    onMail: (listener) => void writer.listeners.push(listener),
    event: promised((ref) => objects.event(ref)),
    backlogs: () => writer.backlogs,
    runs: promised((query) => history.runs(query)),
    run: promised((id) => history.run(id)),
    deadLetters: promised((name) => history.deadLetters(name)),
    deadLetter: promised((id) => history.deadLetter(id)),
    prune: (retention, now) => prune(db, retention, now),
    close: promised(() => {
      writer.flush();
      db.close();
    }),
  };
}

/** Opens the journal in a folder, making both if need be. Waits a moment for a process that is just leaving. */
export function openSqliteJournal(directory: string, { lockWaitMs = 2000 } = {}): Journal {
  const file = journalFile(directory);
  let db: Database | undefined;
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    // SQLite would make it readable by all, and it holds the cluster's objects.
    if (!existsSync(file)) closeSync(openSync(file, 'a', 0o600));
    db = Database.open(file, lockWaitMs);
    return assemble(db, file, loadDigestKey(directory));
  } catch (error) {
    db?.close();
    if (error instanceof RefusedError) throw error;
    throw new RefusedError(`Cannot keep a journal in ${directory}: ${messageOf(error)}. Choose another --state.`);
  }
}

/** A journal that leaves nothing behind. */
export function openThrowawayJournal(): Journal {
  return assemble(Database.open('', 0), 'in the temporary folder', randomBytes(KEY_BYTES));
}
