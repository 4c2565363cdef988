import type { Claim, Delivery, Settlement } from '../journal.ts';
import type { Address, EventRef, Mail, Terms } from '../records.ts';
import type { Database } from './database.ts';

/** Due heads are looked up this many at a time, since each look-up must step over the claimed ones. */
const LOOK_AHEAD = 256;
/** More waiting mail than this is merged over several runs. */
const MOST_MAIL = 10_000;

const BOX = 'function = ? AND key = ? AND mapped = ?';
const boxOf = (address: Address) => [address.function, address.key, Number(address.mapped)] as const;

type MailRow = [seq: number, event: number, postedAt: number, terms: string];
const toMail = ([seq, event, postedAt, terms]: MailRow): Mail => ({
  seq,
  event,
  postedAt,
  terms: JSON.parse(terms) as Terms,
});

/** What one function has claimed. A claim ends with the process, so it is not stored. */
interface Claims {
  /** By the seq of the head. True once the mailbox has been woken, which the settlement must not undo. */
  held: Map<number, boolean>;
  upcoming: number[];
}

export class Mailboxes {
  readonly #db: Database;
  readonly #claims = new Map<string, Claims>();

  constructor(db: Database) {
    this.#db = db;
  }

  /** False for a duplicate. */
  admit({ to, once }: Delivery, now: number): boolean {
    const sql = 'INSERT OR IGNORE INTO delivered (function, id, at) VALUES (?, ?, ?)';
    return once === undefined || this.#db.run(sql, to.function, once, now) === 1;
  }

  post({ to, terms, wake }: Delivery, event: EventRef, now: number): void {
    const head = this.#head(to);
    const sql = 'INSERT INTO mail (function, key, mapped, event, posted_at, terms, due) VALUES (?, ?, ?, ?, ?, ?, ?)';
    this.#db.run(sql, ...boxOf(to), event, now, JSON.stringify(terms), head === undefined ? now : null);
    if (head !== undefined && wake) this.wake(to, now);
  }

  wake(target: Address | { function: string }, now: number): void {
    const { held } = this.#of(target.function);
    if (!('key' in target)) {
      this.#db.run('UPDATE mail SET due = ?1 WHERE function = ?2 AND due > ?1', now, target.function);
      for (const head of held.keys()) held.set(head, true);
      return;
    }
    const head = this.#head(target);
    if (head === undefined) return;
    this.#db.run('UPDATE mail SET due = min(due, ?) WHERE seq = ?', now, head);
    if (held.has(head)) held.set(head, true);
  }

  claim(functionName: string, most: number, wantsAllMail: (address: Address) => boolean): Claim[] {
    const state = this.#of(functionName);
    const now = Date.now();
    const claims: Claim[] = [];
    while (claims.length < most) {
      if (state.upcoming.length === 0) state.upcoming = this.#dueHeads(functionName, now);
      const head = state.upcoming.pop();
      if (head === undefined) break;
      claims.push(this.#read(functionName, head, wantsAllMail));
      state.held.set(head, false);
    }
    return claims;
  }

  nextDue(functionName: string): number | undefined {
    const { held } = this.#of(functionName);
    const sql = 'SELECT seq, due FROM mail WHERE function = ? AND due IS NOT NULL ORDER BY due LIMIT ?';
    return this.#db.rows<[number, number]>(sql, functionName, held.size + 1).find(([seq]) => !held.has(seq))?.[1];
  }

  settle({ claim, remove, rewrite, until = 0 }: Settlement, now: number): void {
    for (const seq of remove) this.#db.run('DELETE FROM mail WHERE seq = ?', seq);
    if (rewrite) this.#db.run('UPDATE mail SET terms = ? WHERE seq = ?', JSON.stringify(rewrite.terms), rewrite.seq);
    const head = this.#head(claim.address);
    const woken = this.#of(claim.address.function).held.get(claim.mail[0].seq);
    if (head !== undefined)
      this.#db.run('UPDATE mail SET due = ? WHERE seq = ?', woken ? now : Math.max(now, until), head);
  }

  /** Called once the settlement is stored. Until then nobody else may have the mailbox. */
  release(claim: Claim): void {
    this.#of(claim.address.function).held.delete(claim.mail[0].seq);
  }

  counts(): [functionName: string, count: number][] {
    return this.#db.rows('SELECT function, count(*) FROM mail GROUP BY function');
  }

  #head(address: Address): number | undefined {
    return this.#db.number(`SELECT min(seq) FROM mail WHERE ${BOX}`, ...boxOf(address));
  }

  /** Longest due last. An unclaimed head stays a head and stays due, so this list does not go stale. */
  #dueHeads(functionName: string, now: number): number[] {
    const { held } = this.#of(functionName);
    const sql = 'SELECT seq FROM mail WHERE function = ? AND due <= ? ORDER BY due, seq LIMIT ?';
    const heads = this.#db.rows<[number]>(sql, functionName, now, held.size + LOOK_AHEAD).flat();
    return heads.filter((seq) => !held.has(seq)).reverse();
  }

  #read(functionName: string, head: number, wantsAllMail: (address: Address) => boolean): Claim {
    const columns = 'seq, event, posted_at, terms';
    const [row] = this.#db.rows<[string, number, ...MailRow]>(
      `SELECT key, mapped, ${columns} FROM mail WHERE seq = ?`,
      head,
    );
    if (!row) throw new Error(`the journal has no mail ${head}`);
    const [key, mapped, ...first] = row;
    const address = { function: functionName, key, mapped: mapped === 1 };
    const sql = `SELECT ${columns} FROM mail WHERE ${BOX} AND seq > ? ORDER BY seq LIMIT ${MOST_MAIL}`;
    const rest = wantsAllMail(address) ? this.#db.rows<MailRow>(sql, ...boxOf(address), head) : [];
    return { address, mail: [toMail(first), ...rest.map(toMail)] };
  }

  #of(functionName: string): Claims {
    let claims = this.#claims.get(functionName);
    if (!claims) this.#claims.set(functionName, (claims = { held: new Map(), upcoming: [] }));
    return claims;
  }
}
