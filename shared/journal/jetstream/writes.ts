import { JournalWriteError, type Claim, type Commit, type Journal, type Term } from '../journal.ts';
import type { Member } from './member.ts';
import { pack, type Result } from './steps.ts';

/** Stands for a concurrency that was not given. */
const UNLIMITED = 1_000_000;

/** Turns a journal's writes and claims into steps. */
export class Writes {
  readonly #member: Member;
  /** Commits whose caller has not yet been told that they are stored. Appending one again only waits for it again. */
  readonly #unconfirmed = new WeakMap<Commit, Promise<Result>>();
  readonly #tokens = new WeakMap<Claim, number>();
  readonly #concurrency = new Map<string, number>();

  constructor(member: Member) {
    this.#member = member;
  }

  /** The end of a run whose claim has expired is dropped, since the mail has been handed out again. */
  async append(commit: Commit, term?: number): Promise<Result> {
    const member = this.#member;
    let sent = this.#unconfirmed.get(commit);
    if (!sent) {
      const token = commit.settle && this.#tokens.get(commit.settle.claim);
      sent = member.send({ type: 'commit', commit: pack(commit, member.projection.stores.objects), term, token });
      this.#unconfirmed.set(commit, sent);
      void sent.then(({ error }) => error !== undefined && this.#unconfirmed.delete(commit));
    }
    const result = await member.patiently(sent);
    this.#unconfirmed.delete(commit);
    return result;
  }

  async updateState(...[space, key, change]: Parameters<Journal['updateState']>): Promise<void> {
    const { projection, checkJoined } = this.#member;
    checkJoined();
    for (;;) {
      const expected = projection.digestOfState(space, key);
      const value = change(projection.stores.readState(space, key));
      if (value === undefined) return;
      if (!(await this.#member.ask({ type: 'swap', change: { space, key, value }, expected })).refused) return;
    }
  }

  async beginTerm(): Promise<Term | undefined> {
    const { projection, progressListeners } = this.#member;
    const term = projection.progress.term + 1;
    if ((await this.#member.ask({ type: 'term', after: term - 1 })).refused) return undefined;
    const ended = new AbortController();
    const look = (): void => {
      if (projection.progress.term === term) return;
      progressListeners.delete(look);
      ended.abort(new Error('another replica has begun to relay'));
    };
    progressListeners.add(look);
    look();
    const append = async (commit: Commit): Promise<void> => {
      if ((await this.append(commit, term)).refused) ended.signal.throwIfAborted();
    };
    return { append, signal: ended.signal };
  }

  nextDue(functionName: string): number | undefined {
    const { canWrite, projection, link } = this.#member;
    const concurrency = this.#concurrency.get(functionName) ?? UNLIMITED;
    const hasRoom = canWrite && projection.roster.room(functionName, link.id, concurrency) > 0;
    return hasRoom ? projection.roster.nextDue(functionName) : undefined;
  }

  async claim(...[name, most, wantsAllMail, concurrency = UNLIMITED]: Parameters<Journal['claim']>): Promise<Claim[]> {
    const member = this.#member;
    this.#concurrency.set(name, concurrency);
    if ((this.nextDue(name) ?? Infinity) > Date.now()) return [];
    const sent = member.send({ type: 'claim', function: name, most, concurrency });
    try {
      return this.#claimsOf(name, await member.patiently(sent), wantsAllMail);
    } catch (error) {
      if (!(error instanceof JournalWriteError)) throw error;
      void sent.then((result) => this.#handBack(name, result));
      return [];
    }
  }

  #claimsOf(name: string, { granted }: Result, wantsAllMail: Parameters<Journal['claim']>[2]): Claim[] {
    const { roster, stores } = this.#member.projection;
    const { heads = [], token = 0 } = granted ?? {};
    return heads
      .filter((head) => roster.holds(head, token))
      .map((head) => {
        const claim = { ...stores.mailboxes.read(name, head, wantsAllMail), signal: this.#member.tenure() };
        this.#tokens.set(claim, token);
        return claim;
      });
  }

  /** Claims that were granted after their claimant stopped waiting would otherwise be held for good. */
  #handBack(name: string, result: Result): void {
    const { link, projection } = this.#member;
    for (const claim of this.#claimsOf(name, result, () => false)) {
      const commit = pack({ settle: { claim, remove: [] } }, projection.stores.objects);
      void link.outbox.add({ type: 'commit', commit, token: result.granted?.token });
    }
  }
}
