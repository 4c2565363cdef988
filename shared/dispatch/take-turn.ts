import { isDry } from '../events/lineage.ts';
import { onlyOutcome, type Invocation } from '../function/invocation.ts';
import type { Invoker } from '../function/invoke.ts';
import { isPaused } from '../guards/pauses.ts';
import type { Claim, Commit, Journal } from '../journal/journal.ts';
import { causeLink } from '../journal/links.ts';
import type { ServiceFunction } from '../service/service.ts';
import type { Log } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { choreFunction } from './chores.ts';
import { completion, type Attempt } from './completion.ts';
import type { Applicant, Gate, Passage } from './gate.ts';
import { awaitsKeys } from './mailbox-rules.ts';
import { reportAttempt } from './report.ts';
import type { Route } from './routing.ts';
import { nextTurn } from './turn.ts';
import { judge } from './verdict.ts';

export interface TurnParts {
  journal: Journal;
  gate: Gate;
  invoker: Invoker;
  route: Route;
  log: Log;
  metrics: Metrics;
  dryRun: boolean;
}

async function applicantOf(parts: TurnParts, fn: ServiceFunction, claim: Claim): Promise<Applicant> {
  const { mail, merged } = nextTurn(claim);
  const stored = await parts.journal.event(mail.event);
  const event = mail.terms.replayed ? { ...stored, onkubereplayed: true } : stored;
  const stage = mail.terms.chore ? 'chore' : awaitsKeys(fn, claim.address) ? 'keys' : 'handle';
  return { mail, merged, fn, claim, stage, event, dryRun: parts.dryRun || fn.dryRun || isDry(event) };
}

async function call(parts: TurnParts, applicant: Applicant, signal: AbortSignal): Promise<Invocation> {
  const { fn, claim, mail, stage, event, dryRun } = applicant;
  const { chore, failures = 0 } = mail.terms;
  const details = { event, key: claim.address.key, attempt: failures + 1, dryRun, signal };
  if (chore) return parts.invoker.invoke(choreFunction(fn, chore), { ...details, chore });
  if (stage === 'keys') return parts.invoker.keys(fn, details);
  return parts.invoker.invoke(fn, details);
}

/** What stands in for a call that the gate turned away for good. */
function turnedAway(passage: Extract<Passage, { type: 'drop' | 'fail' }>): Invocation {
  return onlyOutcome(passage.type === 'drop' ? { type: 'done' } : { type: 'failed', error: passage.error });
}

const untouched = (claim: Claim): Commit => ({ settle: { claim, remove: [] } });

/** Does what a claimed mailbox has next, and returns the commit that records it. A run that `cutOff` ends counts for nothing. */
export async function takeTurn(
  parts: TurnParts,
  fn: ServiceFunction,
  claim: Claim,
  cutOff: AbortSignal,
): Promise<Commit> {
  const signal = claim.signal ? AbortSignal.any([cutOff, claim.signal]) : cutOff;
  // A shared journal takes a while to grant a claim, and another replica may have stored a pause meanwhile.
  if (claim.signal && (claim.signal.aborted || (await isPaused(parts.journal, fn.name)))) return untouched(claim);
  const applicant = await applicantOf(parts, fn, claim);
  const passage = await parts.gate.check(applicant, signal).catch((error: unknown): Passage => {
    // A limit waits for the journal, and the claim may expire meanwhile.
    if (!claim.signal?.aborted) throw error;
    return { type: 'hold', commit: untouched(claim) };
  });
  if (passage.type === 'hold') return passage.commit;

  const startedAt = Date.now();
  const cause = causeLink(applicant.event);
  const runsHandler = passage.type === 'pass' && applicant.stage === 'handle';
  const noteEffects = runsHandler ? parts.gate.loops.begin(claim.address, applicant.event) : undefined;
  const invocation = passage.type === 'pass' ? await call(parts, applicant, signal) : turnedAway(passage);
  const effects = noteEffects?.(invocation) ?? [];
  if (signal.aborted && invocation.outcome.type === 'retry') return untouched(claim);

  const verdict = judge(invocation.outcome, applicant.mail.terms, fn.retry);
  const dropped = passage.type === 'drop' ? passage.reason : undefined;
  const attempt: Attempt = { ...applicant, invocation, verdict, dropped, cause, startedAt, endedAt: Date.now() };
  reportAttempt(attempt, parts.log, parts.metrics);
  return completion(attempt, parts.route, effects);
}
